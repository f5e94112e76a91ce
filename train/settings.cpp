#include <ringlet/train/settings.hpp>

#include <ringlet/core/error.hpp>

namespace ringlet {

void TrainSettings::add_flags(Flags& flags) {
  flags.section("Training");
  flags.number("--epochs", epochs, "Passes over the training data", {1, 1e9});
  flags.number("--batch-size", batch_size, "Samples in one rank's batch", {1, 1e9});
  flags.number("--grad-accum", grad_accum, "Batches whose gradients make one step", {1, 1e6});
  flags.number("--max-steps", max_steps, "Stop at this step, then evaluate and save", {1, 1e15});
  flags.choice("--optimizer", optimizer, {"sgd", "adam", "adamw"}, "The update rule");
  flags.number("--lr", lr, "Learning rate, used as given", {0, 1e38});
  flags.number("--momentum", momentum, "Momentum of sgd", {0, 1});
  flags.number("--wd", weight_decay, "Weight decay", {0, 1e38});
  flags.number("--clip", clip, "Largest norm of the gradient; 0 for no limit", {0, 1e38});
  flags.number("--seed", seed, "Seed of the first weights, the order of samples, dropout and augmentation",
               {0});
  flags.toggle("--no-shuffle", shuffle, "Take the samples in their stored order", false);
  flags.toggle("--no-eval", evaluates, "Never evaluate", false);
  flags.number("--bucket-mb", bucket_mb, "MiB of gradients in one all-reduce", {0, 1e6});
  flags.toggle("--no-graph", graph, "Launch each GPU kernel by itself, with no CUDA graph", false);

  flags.section("Files");
  flags.text("--init", init, "Start from these weights");
  flags.toggle("--eval", eval_only, "Evaluate the --init weights and exit");
  flags.text("--out", out, "The run's folder; by default a new one under runs/");
  flags.number("--save-every", save_every, "Also save every so many steps", {0, 1e15});
  flags.toggle("--resume", resume, "Continue the run in --out, or start it if there is none");
  flags.number("--log-every", log_every, "Log the loss every so many steps", {1, 1e15});
  flags.toggle("--profile", profile, "Print where the time goes, and write trace.json for Perfetto");
}

void TrainSettings::check(const Flags& flags) const {
  if (eval_only && init.empty()) fail<InputError>("--eval needs weights: give --init");
  if (eval_only && !evaluates) fail<InputError>("--eval and --no-eval contradict each other");
  if (eval_only && resume) fail<InputError>("--eval trains nothing, so it has nothing to --resume");
  if (resume && out.empty()) fail<InputError>("--resume needs --out, the folder of the run to continue");
  if (flags.given("--momentum") && momentum != 0 && optimizer != "sgd") {
    fail<InputError>("--momentum belongs to sgd, but the optimizer is {}; add --optimizer sgd", optimizer);
  }
}

std::unique_ptr<Optimizer> TrainSettings::make_optimizer(const std::vector<Tensor>& parameters) const {
  if (optimizer == "sgd") {
    return std::make_unique<Sgd>(parameters, SgdOptions{lr, momentum, weight_decay, clip});
  }
  const AdamOptions options{.lr = lr, .weight_decay = weight_decay, .clip = clip};
  if (optimizer == "adam") return std::make_unique<Adam>(parameters, options);
  if (optimizer == "adamw") return std::make_unique<AdamW>(parameters, options);
  fail<InputError>("there is no optimizer named {}", optimizer);
}

}  // namespace ringlet
