#include <apps/classification/program.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include <apps/classification/classes.hpp>
#include <apps/classification/classification_task.hpp>
#include <apps/classification/exported_network.hpp>
#include <apps/classification/network.hpp>
#include <apps/classification/pipeline.hpp>
#include <apps/classification/predict.hpp>
#include <apps/classification/split.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/train/launch.hpp>
#include <ringlet/train/report/console.hpp>
#include <ringlet/train/trainer.hpp>

namespace ringlet {
namespace {

SavedModel find_saved(const ClassifierSettings& settings) {
  const TrainSettings& train = settings.train;
  if (train.earlier) return inspect_checkpoint(train.earlier->metadata, train.earlier->checkpoint);
  return train.init.empty() ? SavedModel() : inspect_weights(train.init, settings.model);
}

const Recipe& choose_recipe(const ClassifierProgram& program, const ClassifierSettings& settings,
                            const Flags& flags) {
  // Each of these was chosen with the model's own recipe in mind.
  const bool asks_for_usual = !flags.given_among({"--optimizer", "--lr", "--momentum", "--nesterov"}).empty();
  if (program.fine_tuning && settings.fine_tunes() && !asks_for_usual) return *program.fine_tuning;
  // The weights' model may be one of the other program's.
  const std::string name = is_exported(settings.model) ? kAnyExported : settings.model;
  const auto recipe = std::ranges::find(program.recipes, name, &Recipe::model);
  return recipe == program.recipes.end() ? program.recipes.front() : *recipe;
}

// In fine-tuning, the saved row for each of the data's classes. In --eval the data takes the weights'
// classes.
std::vector<int64_t> match_head(DataSplits& data, const ClassifierSettings& settings,
                                const SavedModel& saved) {
  if (settings.resumes() || settings.train.init.empty()) return {};
  const std::vector<std::string> classes = classes_of_head(saved, settings, data.classes, data.notices);
  if (!settings.trains()) adopt_classes(data, classes, saved.file.path);
  if (classes.empty() || classes == data.classes) return {};
  std::vector<int64_t> rows = rows_of(data.classes, classes);
  const auto fresh = std::ranges::count(rows, -1);
  if (fresh == std::ssize(rows) && rows.size() != classes.size()) return {};  // plainly another head
  data.notices.push_back(
      fmt::format("{} knows {} of the data's {} classes by name. They keep their rows of the head, and {} "
                  "get fresh ones.",
                  saved.file.path, std::ssize(rows) - fresh, rows.size(), fresh));
  return rows;
}

void introduce(const DataSplits& data, const ModelCard& card, const SavedModel& saved, Module& model) {
  Console console;
  const std::string scored =
      data.test.samples.empty()
          ? fmt::format(" and {}", data.validation.size())
          : fmt::format(", {} validation and {}", data.validation.size(), data.test.size());
  console.line(fmt::format("Data: {}: {} training{} test images, {} classes, input {}", data.origin,
                           data.train.size(), scored, data.classes.size(), card.preprocessing.size.str()));
  for (const auto* lines : {&data.corrections, &data.notices}) {
    for (const std::string& line : *lines) console.line(line);
  }
  console.line(describe(card.preprocessing, saved));
  int64_t parameters = 0;
  for (const Tensor& parameter : model.parameters()) parameters += parameter.count();
  std::string size = fmt::format("=> Model Parameter: {:.3f} M", static_cast<double>(parameters) / 1e6);
  // The count takes a row for a sample, which it is not in a model that has tokens or windows.
  if (!saved.exported)
    size += fmt::format(", FLOPs: {:.3f}M", static_cast<double>(count_operations(model, card.shape())) / 1e6);
  console.line(size);
}

// Released scripts pass their training flags to --eval too, so these are no errors.
void note_unused(const ClassifierSettings& settings, const Flags& flags, const Module& model,
                 std::vector<std::string>& notices) {
  const Flags::Words for_training = flags.given_among({"Augmentation", "--sync-bn", "--no-sync-bn"});
  if (!settings.trains() && !for_training.empty()) {
    notices.push_back(fmt::format("--eval has no use for {}.", fmt::join(for_training, ", ")));
  } else if (flags.given_now("--sync-bn") && !model.uses_batch_statistics()) {
    notices.push_back(fmt::format("The model {} has no BatchNorm, so --sync-bn has no use.", settings.model));
  }
}

void train_or_evaluate(World& world, const ClassifierSettings& settings, const SavedModel& saved,
                       const Flags& flags) {
  DataSplits data = read_data(world, settings, saved);
  const Look look{data.train.preprocessing.size, data.mixed_sizes, data.known};
  // By its whole path, a later job finds an exported model from any folder.
  ModelCard card{
      .model = saved.exported ? std::filesystem::absolute(settings.model).string() : settings.model,
      .preprocessing = choose_preprocessing(look, settings, saved),
      .reading = data.rules,
      .corrections = data.corrections,
      .trained_on = data.fingerprint};
  card.augmentation = choose_augmentation(look, card.preprocessing.size, settings, saved);
  split_data(world, data, settings, saved, card);
  if (!settings.trains()) data.train.samples.clear();
  std::vector<int64_t> head_rows = match_head(data, settings, saved);
  card.classes = data.classes;
  for (Dataset* set : {&data.train, &data.validation, &data.test}) set->preprocessing = card.preprocessing;

  const int64_t most_samples = settings.trains() ? data.train.size() : data.validation.size();
  require_fit(card, settings, saved, (most_samples + world.size() - 1) / world.size());
  default_random() = Random({settings.train.sampling().seed});
  ClassificationTask task(card, data, world, settings, saved, std::move(head_rows));
  if (settings.sync_bn && settings.trains() && task.model().uses_batch_statistics() &&
      settings.train.shards > world.size()) {
    fail<InputError>(
        "SyncBatchNorm needs a rank for each of the {} --shards: start that many, or add --no-sync-bn",
        settings.train.shards);
  }
  if (settings.sync_bn) task.model().synchronize_batch_norm(&world.group());
  note_unused(settings, flags, task.model(), data.notices);
  if (world.is_main()) introduce(data, card, saved, task.model());
  train(world, task, settings.train, flags);
}

void run_job(World& world, const ClassifierProgram& program, ClassifierSettings& settings,
             const Flags& flags) {
  SavedModel saved;
  world.take_time([&] { saved = find_saved(settings); });
  if (!saved.model.empty() && !flags.given("--model")) settings.model = saved.model;
  if (is_exported(settings.model)) world.take_time([&] { open_exported(settings, saved); });
  settings.follow(choose_recipe(program, settings, flags), flags, settings.train.shards_or(world.size()));
  settings.train.check(flags);
  settings.workers = settings.workers.value_or(world.threads());
  if (settings.predict.empty()) {
    train_or_evaluate(world, settings, saved, flags);
  } else {
    predict(world, settings, saved);
  }
}

}  // namespace

int run_classifier(int argc, char** argv, const ClassifierProgram& program) {
  Flags flags(program.description);
  ClassifierSettings settings(program, flags);
  const auto after_parsing = [&] {
    settings.check(flags);
    return settings.predict.empty() ? settings.n_gpu : 1;
  };
  const auto body = [&](World& world) {
    try {
      run_job(world, program, settings, flags);
    } catch (const OutOfMemory& error) {
      fail("{}; lower --batch-size, --image-size or --cache-mb", error.what());
    }
  };
  return launch(flags, argc, argv, body, {after_parsing});
}

}  // namespace ringlet
