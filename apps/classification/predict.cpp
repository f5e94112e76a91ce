#include <apps/classification/predict.hpp>

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <set>

#include <apps/classification/classes.hpp>
#include <apps/classification/network.hpp>
#include <apps/classification/pipeline.hpp>
#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/data/loader.hpp>

namespace ringlet {
namespace {

constexpr ImageSize kDigit = {1, 28, 28};

// A spreadsheet would run a cell that begins like a formula.
std::string csv_cell(std::string text) {
  static const bool kOnTerminal = isatty(STDOUT_FILENO) != 0;
  if (kOnTerminal) text = printable(text);
  const bool is_number = text.size() > 1 && text.find_first_not_of("0123456789", 1) == std::string::npos;
  if (text.find_first_of("=+-@\t\r") == 0 && !(is_number && text[0] == '-')) text = fmt::format("'{}", text);
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

void print_best(const std::string& input, std::span<const float> logits,
                const std::vector<std::string>& classes, int top) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    fail("the model's output for {} is not finite", input);
  }
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t label) { return logits[label]; });
  const double highest = logits[order.front()];
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  order.resize(std::min<size_t>(top, order.size()));
  for (const size_t label : order) {
    fmt::print("{},{},{:.6f},{}\n", csv_cell(input), csv_cell(classes[label]),
               std::exp(logits[label] - highest) / total, logits[label]);
  }
}

void tell(const std::vector<std::string>& notices) {
  for (const std::string& notice : notices) fmt::print(stderr, "{}\n", printable(notice));
}

// Cuts the inputs into runs that are preprocessed alike. Where neither weights nor flags give a size, each
// picture gets what the recipe would give it alone, so that no answer depends on the other pictures.
std::vector<Dataset> preprocess(const Inputs& inputs, const ClassifierSettings& settings,
                                const SavedModel& saved) {
  const bool digits = settings.pipeline == Pipeline::digits;
  const Dataset& all = inputs.images;
  const bool one_by_one = inputs.mixed_sizes && !digits && !saved.preprocessing;
  std::vector<Dataset> runs;
  Image scratch;
  for (const Sample& sample : all.samples) {
    ImageSize size = digits ? kDigit : all.preprocessing.size;
    if (one_by_one) size = all.images->get(sample.image, scratch).size;
    if (!digits) size.channels = all.preprocessing.size.channels;
    const Preprocessing chosen = choose_preprocessing({size}, settings, saved);
    if (runs.empty() || runs.back().preprocessing != chosen) runs.push_back({all.images, {}, chosen});
    runs.back().samples.push_back(sample);
  }
  return runs;
}

void predict_alone(const ProcessGroup& alone, const ClassifierSettings& settings, const SavedModel& saved) {
  ReadOptions options = read_options(settings, saved);
  options.cache_bytes = 0;
  Inputs inputs = read_inputs(settings.predict, options);
  const std::vector<Dataset> runs = preprocess(inputs, settings, saved);
  if (runs.empty()) fail<InputError>("--predict: {} holds no images", settings.predict);
  ModelCard card{settings.model, classes_of_head(saved, settings, {}, inputs.notices)};
  std::set<std::string> descriptions;
  for (const Dataset& run : runs) {
    card.preprocessing = run.preprocessing;
    require_fit(card, settings, saved, run.size());
    descriptions.insert(describe(run.preprocessing, saved));
  }
  tell(inputs.notices);
  tell({descriptions.begin(), descriptions.end()});
  const std::shared_ptr<Module> model = make_network(card, saved);
  tell(load_saved(*model, card.model, saved, {}));

  const NoGrad no_grad;
  model->eval();
  fmt::print("input,class,probability,logit\n");
  auto name = inputs.names.begin();
  for (const Dataset& run : runs) {
    Loader loader(
        run, alone,
        {.batch_size = settings.train.batch_size, .shuffle = false, .workers = settings.workers.value_or(1)});
    for (const Batch& batch : loader.epoch(0)) {
      const std::vector<float> logits = model->forward(batch.inputs).values();
      for (size_t start = 0; start < logits.size(); start += card.classes.size()) {
        print_best(*name++, std::span(logits).subspan(start, card.classes.size()), card.classes,
                   settings.top);
      }
    }
  }
  if (std::fflush(stdout) != 0) fail("cannot write the predictions: {}", std::strerror(errno));
}

}  // namespace

void predict(World& world, const ClassifierSettings& settings, const SavedModel& saved) {
  if (const std::shared_ptr<ProcessGroup> alone = world.group().subgroup({0})) {
    if (world.size() > 1)
      tell({fmt::format("--predict runs on one rank, so {} stay idle.", world.size() - 1)});
    world.take_time([&] { predict_alone(*alone, settings, saved); });
  }
}

}  // namespace ringlet
