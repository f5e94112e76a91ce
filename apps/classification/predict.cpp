#include <apps/classification/predict.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <numeric>

#include <apps/classification/pipeline.hpp>
#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/data/loader.hpp>
#include <ringlet/train/weights.hpp>

namespace ringlet {
namespace {

// A spreadsheet would run a cell that begins like a formula.
std::string csv_cell(std::string text) {
  const bool is_number = text.size() > 1 && text.find_first_not_of("0123456789", 1) == std::string::npos;
  if (text.find_first_of("=+-@\t\r") == 0 && !(is_number && text[0] == '-')) text = fmt::format("'{}", text);
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

void print_best(const std::string& input, std::span<const float> logits, const ModelCard& card, int top) {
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
    fmt::print("{},{},{:.6f},{}\n", csv_cell(input), csv_cell(card.classes[label]),
               std::exp(logits[label] - highest) / total, logits[label]);
  }
}

void predict_alone(const ProcessGroup& alone, Pipeline pipeline, const ClassifierSettings& settings,
                   const SavedModel& saved) {
  const int workers = settings.workers.value();
  Inputs inputs = read_inputs(
      settings.predict, {.cache_bytes = 0, .skip_unreadable = settings.skip_unreadable, .threads = workers});
  Dataset& images = inputs.images;
  if (saved.card) {
    images.preprocessing = at_size(saved.card->preprocessing, settings.image_size);
  } else {
    // Nothing tells at what size these weights were trained. For digits it is nearly always MNIST's.
    const bool digits = pipeline == Pipeline::digits;
    if (digits) images.preprocessing.size = {1, 28, 28};
    images.preprocessing = choose_preprocessing(
        pipeline, {.train = images, .mixed_sizes = inputs.mixed_sizes}, settings.image_size, saved);
    inputs.notices.push_back(
        fmt::format("{} names no classes or preprocessing: the classes are numbered, and the input is {}.",
                    settings.train.init, images.preprocessing.size.str()));
  }
  if (saved.classes.empty()) fail<InputError>("{} holds no classifier's last layer", settings.train.init);
  const ModelCard card{settings.model, saved.classes, images.preprocessing};
  const ImageModel model = make_image_model(card.model, card.shape());
  for (const auto& notices :
       {inputs.notices, load_weights(*model.module, read_tensor_file(settings.train.init))}) {
    for (const std::string& notice : notices) fmt::print(stderr, "{}\n", notice);
  }

  const NoGrad no_grad;
  model.module->eval();
  Loader loader(std::move(images), alone,
                {.batch_size = settings.train.batch_size, .shuffle = false, .workers = workers});
  fmt::print("input,class,probability,logit\n");
  auto name = inputs.names.begin();
  for (const Batch& batch : loader.epoch(0)) {
    const std::vector<float> logits = model.module->forward(batch.inputs).values();
    for (size_t start = 0; start < logits.size(); start += card.classes.size()) {
      print_best(*name++, std::span(logits).subspan(start, card.classes.size()), card, settings.top);
    }
  }
  if (std::fflush(stdout) != 0) fail("cannot write the predictions: {}", std::strerror(errno));
}

}  // namespace

void predict(World& world, Pipeline pipeline, const ClassifierSettings& settings, const SavedModel& saved) {
  if (const std::shared_ptr<ProcessGroup> alone = world.group().subgroup({0})) {
    world.take_time([&] { predict_alone(*alone, pipeline, settings, saved); });
  }
}

}  // namespace ringlet
