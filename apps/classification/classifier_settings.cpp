#include <apps/classification/classifier_settings.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/train/checkpoint.hpp>

namespace ringlet {

ClassifierSettings::ClassifierSettings(const ClassifierProgram& program, Flags& flags)
    : model(program.recipes.front().model) {
  follow(program.recipes.front(), flags, 1);
  std::vector<std::string> models;
  models.reserve(program.recipes.size());
  for (const Recipe& recipe : program.recipes) models.push_back(recipe.model);

  flags.section("Model");
  flags.choice("--model", model, models, "The network, which sets the other defaults");
  flags.toggle("--sync-bn", sync_bn, "BatchNorm uses the batch of all ranks");
  flags.toggle("--no-sync-bn", no_sync_bn, "BatchNorm uses each rank's own batch");

  flags.section("Data");
  flags.text("--data,--data-root", data, "IDX files, a pixel CSV, CIFAR-10, Tiny-ImageNet or class folders")
      .local();
  if (program.pipeline == Pipeline::digits) {
    flags.toggle("--download", download, "Fetch MNIST if it is missing, into --data or the cache")
        .local()
        .transient();
    flags.text("--mirror", mirror, "The address of a folder with MNIST's four .gz files").secret();
  } else {
    flags.text("--dataset", dataset, "The set's name, to find it under --data: cifar10, imagenet, ...");
  }
  flags.number("--val-fraction", held_out, "The share held out from data that has no test set", {0, 0.9});
  flags.number("--image-size", image_size, "Side of the model's input; by default from the data", {1, 4096});
  flags.toggle("--no-augment", augments, "Train on the images as evaluation sees them", false);
  flags.number("--cache-mb", cache_mb, "MiB a rank for decoded pictures; a larger set streams", {0, 1e9})
      .local();
  flags.toggle("--skip-unreadable", skip_unreadable, "Leave out and count pictures that cannot be decoded");
  flags
      .number("--n-worker,--workers", workers, "Threads a rank that prepare batches; by default --threads",
              {0, 256})
      .local()
      .transient();

  flags.section("Prediction");
  flags.text("--predict", predict, "Classify a picture, a folder or a pixel CSV with the --init weights");
  flags.number("--top", top, "Classes to print for each image", {1, 1e9});

  train.add_flags(flags);
  if (program.pipeline == Pipeline::photographs) {
    flags.alias("--epochs", "--n-epoch");
    flags.text("--ckpt-path", ckpt_path, "A checkpoint to continue, or weights to start from")
        .local()
        .transient();
    flags.number("--n-gpu", n_gpu, "Ranks to start, unless --nproc or a launcher says", {1, 1024})
        .local()
        .transient();
  }
}

void ClassifierSettings::check(const Flags& flags) {
  const auto refuse_together = [&](const char* one, const char* other) {
    if (flags.given(one) && flags.given(other)) {
      fail<InputError>("{} and {} contradict each other", one, other);
    }
  };
  refuse_together("--sync-bn", "--no-sync-bn");
  refuse_together("--ckpt-path", "--init");
  refuse_together("--predict", "--eval");
  refuse_together("--predict", "--resume");
  if (!mirror.empty() && !download) fail<InputError>("--mirror needs --download");
  if (flags.given("--top") && predict.empty()) fail<InputError>("--top needs --predict");

  if (!ckpt_path.empty()) {
    std::string& role = trains() && is_checkpoint(ckpt_path) ? train.resume_from : train.init;
    role = ckpt_path;
  }
  if (!predict.empty() && train.init.empty()) fail<InputError>("--predict needs weights: give --init");
}

void ClassifierSettings::follow(const Recipe& recipe, const Flags& flags, int ranks) {
  const auto set = [&](const char* flag, auto& value, const auto& wanted) {
    if (!flags.chosen(flag)) value = wanted;
  };
  const TrainSettings& defaults = recipe.settings;
  set("--epochs", train.epochs, defaults.epochs);
  set("--batch-size", train.batch_size, defaults.batch_size);
  set("--optimizer", train.optimizer, defaults.optimizer);
  set("--lr-type", train.schedule, defaults.schedule);
  set("--log-every", train.log_every, defaults.log_every);
  set("--sync-bn", sync_bn, recipe.sync_bn && !no_sync_bn);
  set("--warmup", train.warmup, defaults.warmup);

  // The recipe's numbers suit its own optimizer only.
  const bool same_optimizer = train.optimizer == defaults.optimizer;
  const double usual_lr = train.optimizer == "sgd" ? 0.01 * ranks : 0.001;
  const double usual_decay = train.optimizer == "adamw" ? 0.01 : 0;
  set("--lr", train.lr, same_optimizer ? recipe.lr.value_or(usual_lr) : usual_lr);
  set("--momentum", train.momentum, same_optimizer ? defaults.momentum : 0);
  set("--wd", train.weight_decay, same_optimizer ? defaults.weight_decay : usual_decay);
}

}  // namespace ringlet
