#include <apps/classification/classifier_settings.hpp>

#include <apps/classification/model_card.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/data/readers/folders.hpp>
#include <ringlet/train/checkpoint.hpp>

namespace ringlet {

ClassifierSettings::ClassifierSettings(const ClassifierProgram& program, Flags& flags)
    : pipeline(program.pipeline), model(program.recipes.front().model) {
  follow(program.recipes.front(), flags, 1);
  std::vector<std::string> models;
  models.reserve(program.recipes.size());
  for (const Recipe& recipe : program.recipes) models.push_back(recipe.model);

  flags.section("Model");
  // A resumed run takes it from the checkpoint, where it may be one of the other program's.
  flags.choice("--model", model, models, "The network, which sets the other defaults").transient();
  flags.text("--classes", classes, "The order of outside weights' classes: sorted, numeric or a file")
      .local();
  flags.toggle("--sync-bn", sync_bn, "BatchNorm uses the batch of all ranks");
  flags.toggle("--no-sync-bn", no_sync_bn, "BatchNorm uses each rank's own batch");
  flags.exclusive("--sync-bn", "--no-sync-bn");

  flags.section("Data");
  flags.text("--data,--data-root", data, "Labelled images: class folders, IDX, CIFAR or a table")
      .input()
      .local();
  if (pipeline == Pipeline::digits) {
    flags.toggle("--download", download, "Fetch MNIST if it is missing, into --data or the cache")
        .local()
        .transient();
    flags.text("--mirror", mirror, "The address of a folder with MNIST's four .gz files").secret();
  } else {
    flags.text("--dataset", dataset, "The set's name, to find it under --data: cifar10, imagenet, ...");
  }
  flags.number("--val-fraction", held_out,
               "The share held out; by default 0.1 where nothing else can be scored", {0, 0.9});
  flags.number("--cache-mb", cache_mb, "MiB a host for decoded pictures; a larger set streams", {0, 1e9})
      .local();
  flags.toggle("--skip-unreadable", skip_unreadable, "Leave out and count pictures that cannot be decoded");
  flags.number("--n-worker,--workers", workers, "Threads a rank that prepare batches", {0, 256})
      .local()
      .transient();

  flags.section("Preprocessing (by default that of --init, else the program's)");
  flags.number("--image-size", image_size, "Side of the model's input", {1, 4096});
  flags.numbers("--mean", mean, "Subtracted from pixel / 255: one number, or R,G,B", {-1e6, 1e6});
  flags.numbers("--std", deviation, "What the input is then divided by", {1e-6, 1e6});
  flags.choice("--interpolation", interpolation, {"bilinear", "bicubic"}, "How pictures are resized");
  flags.number("--crop-fraction", crop_fraction, "The share of the shorter side that evaluation keeps",
               {0.05, 1});
  flags.toggle("--no-exif", applies_exif, "Leave pictures as stored, whatever their EXIF orientation", false)
      .fixed();

  flags.section("Augmentation");
  flags.toggle("--no-augment", augments, "Leave out the recipe's random crops and flips", false);
  flags.toggle("--flip", flip,
               "Mirror half of the images; the default for CIFAR and Tiny-ImageNet in image_ddp");
  flags.toggle("--no-flip", no_flip, "Mirror none");
  flags.exclusive("--flip", "--no-flip");
  flags.number("--mixup", mixing.mixup, "Blend pairs of images, by a weight from Beta(X, X)", {0, 1e6});
  flags.number("--cutmix", mixing.cutmix, "Paste a box of another image, of an area from Beta(X, X)",
               {0, 1e6});
  flags.number("--label-smoothing", label_smoothing, "The share of a label that all classes get", {0, 1});

  flags.section("Prediction");
  flags.text("--predict", predict, "Classify a picture, a folder or a file of images with the --init weights")
      .input()
      .transient();
  flags.number("--top", top, "Classes to print for each image", {1, 1e9}).transient();

  train.add_flags(flags);
  flags.exclusive("--predict", "--eval");
  flags.exclusive("--predict", "--resume");
  if (pipeline == Pipeline::photographs) {
    flags.alias("--epochs", "--n-epoch");
    flags.text("--ckpt-path", ckpt_path, "A checkpoint to continue, or weights to start from")
        .input()
        .local()
        .transient();
    flags.exclusive("--ckpt-path", "--init");
    flags.number("--n-gpu", n_gpu, "Ranks to start, unless --nproc or a launcher says", {1, 1024})
        .local()
        .transient();
  }
}

void ClassifierSettings::check(const Flags& flags) {
  if (!mirror.empty() && !download) fail<InputError>("--mirror needs --download");
  if (flags.given("--top") && predict.empty()) fail<InputError>("--top needs --predict");
  for (const auto& [flag, count] : {std::pair("--mean", mean.size()), std::pair("--std", deviation.size())}) {
    if (count == 2 || count > 3) fail<InputError>("{} takes one number or three, not {}", flag, count);
  }
  if (!ckpt_path.empty()) {
    std::string& role =
        trains() && is_file(ckpt_path) && is_checkpoint(ckpt_path) ? train.resume_from : train.init;
    role = ckpt_path;
  }
  if (is_exported(model) && !trains() && train.init.empty()) train.init = model;  // it has weights of its own
  if (flags.given_now("--classes") && train.init.empty())
    fail<InputError>("--classes needs weights: give --init");
  if (predict.empty()) return;
  if (train.init.empty()) fail<InputError>("--predict needs weights: give --init");
  flags.refuse({"Data", "Augmentation", "Training", "Optimizer", "Files", "--sync-bn", "--no-sync-bn"},
               "--predict", {"--init", "--ckpt-path", "--batch-size", "--skip-unreadable", "--n-worker"});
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
  set("--warmup", train.warmup, train.schedule == defaults.schedule ? defaults.warmup : 0);
  set("--log-every", train.log_every, defaults.log_every);
  set("--sync-bn", sync_bn, recipe.sync_bn);

  // The recipe's numbers suit its own optimizer only.
  const bool same_optimizer = train.optimizer == defaults.optimizer;
  const double batches = train.global_batch > 0 ? static_cast<double>(train.global_batch) /
                                                      static_cast<double>(defaults.batch_size)
                                                : ranks;
  const double usual_lr = train.optimizer == "sgd" ? 0.01 * batches : 0.001;
  const double usual_decay = train.optimizer == "adamw" ? 0.01 : 0;
  set("--lr", train.lr, same_optimizer ? recipe.lr.value_or(usual_lr) : usual_lr);
  set("--momentum", train.momentum, same_optimizer ? defaults.momentum : 0);
  set("--wd", train.weight_decay, same_optimizer ? defaults.weight_decay : usual_decay);
}

}  // namespace ringlet
