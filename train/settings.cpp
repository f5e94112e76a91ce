#include <ringlet/train/settings.hpp>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include <ringlet/core/environment.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/launch/world.hpp>
#include <ringlet/train/earlier_run.hpp>
#include <ringlet/train/explain/explain.hpp>

namespace ringlet {
namespace {

int64_t divide_up(int64_t total, int64_t parts) { return (total + parts - 1) / parts; }

void refuse_address(const std::string& out) {
  const size_t scheme_end = out.find("://");
  if (scheme_end == std::string::npos || out.find('/') < scheme_end) return;
  fail<InputError>("--out {} is an address, but a run needs a folder on a file system",
                   without_password(out));
}

// The global batch defines the result, so a resume on other ranks keeps it unless it is told otherwise.
void keep_global_batch(TrainSettings& settings, const Flags& flags, int ranks) {
  if (!settings.earlier || flags.given_now("--global-batch") || flags.given_now("--batch-size") ||
      flags.given_now("--grad-accum")) {
    return;
  }
  const int64_t before = global_batch_of(*settings.earlier);
  if (settings.shards > 0) settings.grad_accum = 1;
  if (before == settings.sampling().step_size(ranks) && settings.global_batch == 0) return;
  settings.global_batch = before;
  if (settings.shards > 0) return;
  // Fewer ranks take more batches, not larger ones.
  const int64_t batches = divide_up(before, ranks * settings.batch_size);
  settings.grad_accum = std::max(settings.grad_accum, static_cast<int>(batches));
}

void settle_shards(TrainSettings& settings, const Flags& flags, int ranks) {
  if (settings.shards == 0) return;
  if (ranks > settings.shards) {
    fail<InputError>("--shards {0} is too few for {1} ranks: start at most {0} (--nproc), or give more",
                     settings.shards, ranks);
  }
  if (flags.given_now("--grad-accum") && settings.grad_accum > 1) {
    fail<InputError>("--grad-accum does not go with --shards: more shards make smaller batches");
  }
  // A recipe's or an earlier run's accumulation goes into the shards.
  settings.batch_size *= std::exchange(settings.grad_accum, 1);
}

// A job that the supervisor has started again goes on in the folder of its run.
void continue_in(const std::string& folder, TrainSettings& settings) {
  if (folder.empty()) return;
  settings.out = folder;
  settings.resume = true;
}

void settle_batch_size(TrainSettings& settings, const Flags& flags, int ranks) {
  if (settings.global_batch == 0) return;
  const int64_t batches = int64_t{settings.shards_or(ranks)} * settings.grad_accum;
  if (flags.given_now("--batch-size") && batches * settings.batch_size != settings.global_batch) {
    fail<InputError>("--global-batch {} disagrees with {} {} × --batch-size {} × --grad-accum {}",
                     settings.global_batch, settings.shards_or(ranks),
                     settings.shards > 0 ? "shards" : "ranks", settings.batch_size, settings.grad_accum);
  }
  settings.batch_size = divide_up(settings.global_batch, batches);
}

}  // namespace

void TrainSettings::add_flags(Flags& flags) {
  flags.shared_section("Training");
  flags.number("--epochs", epochs, "Passes over the training data", {1, 1e9});
  flags.number("--steps", steps, "The run's length in steps, in place of --epochs", {1, 1e15});
  flags.number("--batch-size", batch_size, "Samples in one rank's batch", {1, 1e9});
  flags.number("--grad-accum", grad_accum, "Batches whose gradients make one step", {1, 1e6});
  flags.number("--global-batch", global_batch, "Samples in a step, on any number of ranks", {1, 2e9});
  flags.number("--shards", shards, "Cut each step into so many parts: the same bytes on up to as many ranks",
               {0, 65536});
  flags.toggle("--drop-last", drop_last, "Leave out an epoch's incomplete step");
  flags.number("--max-steps", max_steps, "Stop at this step, then evaluate and save", {1, 1e15}).transient();
  flags
      .number("--seed", seed, "Seed of the first weights, the order of samples, dropout and augmentation",
              {0})
      .fixed();
  flags.toggle("--no-shuffle", shuffle, "Take the samples in their stored order", false).fixed();
  flags.toggle("--no-eval", evaluates, "Never evaluate", false);
  flags.number("--eval-every", eval_every, "Evaluate every so many steps, not after each epoch", {1, 1e15});
  flags.number("--patience", patience, "Stop after so many evaluations with no better score", {1, 1e9});
  flags.number("--bucket-mb", bucket_mb, "MiB of gradients in one all-reduce", {0, 1e6});
  flags.toggle("--no-graph", graph, "Launch each GPU kernel by itself, with no CUDA graph", false)
      .transient();
  flags.rivals("--epochs", "--steps");
  flags.rivals("--batch-size", "--global-batch");

  flags.shared_section("Optimizer");
  flags.choice("--optimizer", optimizer, {"sgd", "adam", "adamw"}, "The update rule").fixed();
  flags.number("--lr", lr, "Learning rate, used as given", {0, 1e38});
  flags.choice("--lr-type", schedule, {"fixed", "exp", "cos", "step3", "warmup-cosine"}, "The rate's course");
  flags.number("--warmup", warmup, "The fraction of all steps over which warmup-cosine rises", {0, 1});
  flags.number("--min-lr", min_lr, "The rate at which the schedule ends its fall", {0, 1e38});
  flags.number("--momentum", momentum, "Momentum of sgd", {0, 1});
  flags.toggle("--nesterov", nesterov, "Nesterov's form of momentum");
  flags.numbers("--betas", betas, "The two decays of adam and adamw", {0, 1});
  flags.number("--wd", weight_decay, "Weight decay", {0, 1e38});
  flags.toggle("--no-decay-1d", decays_1d, "Spare biases and norms from weight decay", false);
  flags.number("--clip", clip, "Largest norm of the gradient; 0 for no limit", {0, 1e38});
  flags.number("--ema", ema, "Evaluate and save a moving average of the weights, with this decay", {0, 1});
  flags
      .toggle("--shard-optimizer", shards_optimizer,
              "Each rank keeps and updates a share of the optimizer's state")
      .transient();
  flags.list("--freeze", freeze, "Do not train the tensors that match a glob, such as 'conv1.*'");
  flags.list("--lr-scale", lr_scales, "GLOB=X: train the tensors that match at X times the rate");

  flags.shared_section("Files");
  flags.text("--init", init, "Start from these weights").input().local();
  flags.toggle("--eval", eval_only, "Evaluate the --init weights and exit").transient();
  flags.text("--out", out, "The run's folder; by default a new one under runs/").local().transient();
  flags.number("--save-every", save_every, "Also save every so many steps", {0, 1e15});
  flags.number("--save-minutes", save_minutes, "The longest time between checkpoints", {1e-6, 1e6});
  flags.toggle("--resume", resume, "Continue the run in --out, or start it if there is none").transient();
  flags.number("--log-every", log_every, "Log the loss every so many steps", {1, 1e15});
  flags.toggle("--profile", profile, "Print where the time goes, and write trace.json for Perfetto")
      .transient();
  flags.section("Files");

  const auto parsed = [this, &flags] {
    refuse_address(out);
    continue_in(variable(kRunFolderVariable), *this);
    recall_run(*this, flags);
  };
  const auto joined = [this, &flags](World& world) {
    continue_in(world.broadcast(variable(kRunFolderVariable)), *this);
    unsetenv(kRunFolderVariable);  // a program that this one starts has a run of its own
    share_earlier_run(world, *this, flags);
    keep_global_batch(*this, flags, world.size());
    settle_shards(*this, flags, world.size());
    settle_batch_size(*this, flags, world.size());
  };
  flags.set_hooks(parsed, joined);
}

void TrainSettings::check(const Flags& flags) const {
  if (eval_only && init.empty()) fail<InputError>("--eval needs weights: give --init");
  if (eval_only && !evaluates) fail<InputError>("--eval and --no-eval contradict each other");
  if (eval_only && resume) fail<InputError>("--eval trains nothing, so it has nothing to --resume");
  if (resume && out.empty()) fail<InputError>("--resume needs --out, the folder of the run to continue");
  if (!evaluates) flags.refuse({"--eval-every", "--patience"}, "--no-eval");
  if (study_options().explains && (shards > 0 || shards_optimizer)) {
    fail<InputError>("--explain shows the plain ring, so it does not go with --shards or --shard-optimizer");
  }

  if (optimizer != "sgd" &&
      ((flags.given_now("--momentum") && momentum != 0) || flags.given_now("--nesterov"))) {
    fail<InputError>("{} belongs to sgd, but the optimizer is {}; add --optimizer sgd",
                     flags.given_now("--nesterov") ? "--nesterov" : "--momentum", optimizer);
  }
  if (optimizer == "sgd" && nesterov && momentum == 0) fail<InputError>("--nesterov needs a --momentum");
  if (optimizer == "sgd") flags.refuse({"--betas"}, "sgd; add --optimizer adam or adamw");
  if (betas.size() != 2 || std::ranges::max(betas) >= 1) {
    fail<InputError>("--betas takes two numbers below 1, as in 0.9,0.999");
  }
  if (ema >= 1) fail<InputError>("--ema must be below 1, or the average would never move");

  if (schedule != "warmup-cosine" && warmup != 0) {
    flags.refuse({"--warmup"}, fmt::format("the schedule {}; add --lr-type warmup-cosine", schedule));
  }
  if (schedule == "fixed" && min_lr != 0) flags.refuse({"--min-lr"}, "a fixed rate; add an --lr-type");
  if (schedule != "fixed" && min_lr > lr) fail<InputError>("--min-lr {} exceeds the rate, {}", min_lr, lr);
}

SamplerOptions TrainSettings::sampling() const {
  return {.batch_size = batch_size,
          .grad_accum = grad_accum,
          .shuffle = shuffle,
          .seed = static_cast<uint64_t>(seed),
          .last_step = drop_last ? LastStep::drop : LastStep::keep,
          .global_batch = global_batch,
          .shards = shards};
}

LoaderOptions TrainSettings::loading() const {
  const SamplerOptions steps = sampling();
  return {.batch_size = steps.batch_size,
          .grad_accum = steps.grad_accum,
          .shuffle = steps.shuffle,
          .seed = steps.seed,
          .last_step = steps.last_step,
          .global_batch = steps.global_batch,
          .shards = steps.shards};
}

SamplerOptions TrainSettings::sampling(const Module& model) const {
  SamplerOptions options = sampling();
  const bool keeps_old_steps = earlier && earlier->first_format == 1;
  if (!drop_last && !keeps_old_steps && model.uses_batch_statistics()) options.last_step = LastStep::even;
  return options;
}

std::unique_ptr<Optimizer> TrainSettings::make_optimizer(const ParameterGroups& parameters) const {
  if (optimizer == "sgd") {
    return std::make_unique<Sgd>(parameters, SgdOptions{lr, momentum, weight_decay, clip, nesterov});
  }
  const AdamOptions options{
      .lr = lr, .beta1 = betas.at(0), .beta2 = betas.at(1), .weight_decay = weight_decay, .clip = clip};
  if (optimizer == "adam") return std::make_unique<Adam>(parameters, options);
  if (optimizer == "adamw") return std::make_unique<AdamW>(parameters, options);
  fail<InputError>("there is no optimizer named {}", optimizer);
}

}  // namespace ringlet
