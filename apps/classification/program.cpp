#include <apps/classification/program.hpp>

#include <algorithm>

#include <apps/classification/classification_task.hpp>
#include <apps/classification/pipeline.hpp>
#include <apps/classification/predict.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/train/launch.hpp>
#include <ringlet/train/report/console.hpp>
#include <ringlet/train/trainer.hpp>

namespace ringlet {
namespace {

// Saved weights name their model. It may be one of the other program's, and then takes the first recipe.
const Recipe& choose_recipe(const ClassifierProgram& program, const SavedModel& saved, const Flags& flags,
                            std::string& model) {
  if (saved.card && !flags.given("--model")) model = saved.card->model;
  const auto recipe = std::ranges::find(program.recipes, model, &Recipe::model);
  return recipe == program.recipes.end() ? program.recipes.front() : *recipe;
}

void split_data(DataSplits& data, const ClassifierSettings& settings, const SavedModel& saved) {
  if (settings.trains() && data.train.samples.empty()) {
    fail<InputError>("{} has no training images", data.origin);
  }
  if (settings.trains() && data.classes.size() < 2) {
    fail<InputError>("{} has only the class '{}'; a classifier needs two or more", data.origin,
                     data.classes[0]);
  }
  if (data.test.samples.empty()) {
    // Weights that never saw this data are evaluated on all of it.
    const bool is_new = !settings.trains() && (!saved.card || saved.card->trained_on != data.fingerprint);
    if (!is_new) hold_out(data, settings.held_out);
    if (!settings.trains() && data.test.samples.empty()) data.test = data.train;
  }
  if (settings.trains()) return;
  data.train.samples.clear();
  adopt_classes(data, saved, settings.weights());
}

void introduce(const DataSplits& data, const ModelCard& card, Module& model) {
  Console console;
  console.line(fmt::format("Data: {}: {} training and {} test images, {} classes, input {}", data.origin,
                           data.train.size(), data.test.size(), data.classes.size(),
                           card.preprocessing.size.str()));
  for (const auto* lines : {&data.corrections, &data.notices}) {
    for (const std::string& line : *lines) console.line(line);
  }
  int64_t parameters = 0;
  for (const NamedTensor& named : model.named_parameters()) parameters += named.tensor.count();
  console.line(fmt::format("=> Model Parameter: {:.3f} M, FLOPs: {:.3f}M",
                           static_cast<double>(parameters) / 1e6,
                           static_cast<double>(count_operations(model, card.shape())) / 1e6));
}

void run_job(World& world, const ClassifierProgram& program, ClassifierSettings& settings,
             const Flags& flags) {
  SavedModel saved;
  if (!settings.weights().empty()) world.take_time([&] { saved = inspect_weights(settings.weights()); });
  const Recipe& recipe = choose_recipe(program, saved, flags, settings.model);
  settings.follow(recipe, flags, world.size());
  settings.train.check(flags);
  settings.workers = settings.workers.value_or(world.threads());
  if (!settings.predict.empty()) return predict(world, program.pipeline, settings, saved);

  DataSplits data = read_data(world, program.pipeline, settings);
  split_data(data, settings, saved);
  // Evaluating and resuming keep the saved preprocessing; fine-tuning chooses its own.
  const bool keeps_preprocessing = saved.card && (!settings.trains() || !settings.train.resume_from.empty());
  const ModelCard card{settings.model, data.classes,
                       keeps_preprocessing
                           ? at_size(saved.card->preprocessing, settings.image_size)
                           : choose_preprocessing(program.pipeline, data, settings.image_size, saved),
                       data.fingerprint, data.corrections};
  data.train.preprocessing = data.test.preprocessing = card.preprocessing;

  const bool photographs = program.pipeline == Pipeline::photographs;
  const auto [batch_size, grad_accum, shuffle, seed, last_step, global_batch] = settings.train.sampling();
  LoaderOptions loading{batch_size, grad_accum, shuffle, seed, {}, *settings.workers};
  if (photographs && settings.augments) loading.augmentation = choose_augmentation(card.preprocessing);
  default_random() = Random({seed});
  ClassificationTask task(card, data.train, data.test, world,
                          {loading, /*shows_top5=*/photographs, /*may_replace_head=*/settings.trains()});
  if (settings.sync_bn) task.model().synchronize_batch_norm(&world.group());
  if (world.is_main()) introduce(data, card, task.model());
  train(world, task, settings.train, flags);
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
