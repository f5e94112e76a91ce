// A user's Task, with a plain mean loss, BatchNorm, noise, a metric and a test set. Flags give it faults.
#include <ringlet/ringlet.hpp>

using namespace ringlet;

namespace {

constexpr int64_t kSamples = 50, kInputs = 3;

struct Options {
  int64_t bad_sample = -1;
  bool ignores_sampling = false, has_own_optimizer = false, adds_noise = false, syncs = false;
  std::string validation = "first", copy;
};

class SignDescent : public Optimizer {
 public:
  SignDescent(const ParameterGroups& groups, double lr) : Optimizer(groups, {.lr = lr, .state = {"sum"}}) {}

 private:
  void update(const Step& step) override {
    step.state[0].copy_from(step.state[0] + step.gradient);
    const Tensor sign = 2 * sigmoid(1e30F * step.state[0]) - 1;
    step.weight.copy_from(step.weight - sign * static_cast<float>(step.lr));
  }
};

struct Net : Module {
  BatchNorm2d& norm = add<BatchNorm2d>("norm", kInputs);
  Linear& fc = add<Linear>("fc", kInputs, 1);
  Tensor forward(const Tensor& x) override { return fc(norm(x)); }
};

class Probe : public Task {
 public:
  Probe(World& world, const TrainSettings& settings, const Options& options)
      : world_(world),
        options_(options),
        sampler_(kSamples, world,
                 options.ignores_sampling ? SamplerOptions{settings.batch_size} : settings.sampling(model_)) {
  }

  Module& model() override { return model_; }
  TaskTraits traits() const override {
    return {.samples = kSamples,
            .validation_fingerprint = options_.validation,
            .has_test_set = true,
            .metrics = {{"rows", "rows"}},
            .best_by = "wish",
            .augmentation = options_.adds_noise ? "noise" : "none"};
  }
  void seek(int64_t epoch, int64_t position) override { sampler_.seek(epoch, position); }

  BatchPlace load_batch() override {
    const Sampler::Draw draw = sampler_.next().value();
    std::vector<float> inputs, targets;
    for (const int32_t sample : draw.samples) {
      if (sample == options_.bad_sample) fail<InputError>("sample {} is unreadable", sample);
      Random random({static_cast<uint64_t>(sample)});
      for (int i = 0; i < kInputs; ++i) inputs.push_back(static_cast<float>(random.normal()));
      targets.push_back(3 + inputs.back());
    }
    inputs_ = Tensor::from(inputs, {std::ssize(targets), kInputs});
    targets_ = Tensor::from(targets, {std::ssize(targets), 1});
    return draw.place;
  }

  Outcome forward() override {
    const Tensor x =
        options_.adds_noise ? inputs_ + default_random().normal_tensor(inputs_.shape()) : inputs_;
    return {mse_loss(model_(x), targets_), Tensor::full({1}, static_cast<float>(x.size(0)))};
  }

  // The bias grows as it trains, so the first evaluation stays the best, and each score tells its weights.
  std::optional<Score> evaluate(const Interruption& /*interrupted*/) override {
    if (!world_.is_main()) return Score();
    const float bias = model_.fc.bias.item();
    return Score{1, 1, {{"bias", bias}, {"wish", -bias}}};
  }
  std::optional<Score> test(const Interruption& interrupted) override { return evaluate(interrupted); }

  std::unique_ptr<Optimizer> make_optimizer(const ParameterGroups& groups,
                                            const TrainSettings& settings) override {
    return options_.has_own_optimizer ? std::make_unique<SignDescent>(groups, settings.lr) : nullptr;
  }

 private:
  World& world_;
  Options options_;
  Net model_;
  Sampler sampler_;
  Tensor inputs_, targets_;
};

}  // namespace

int main(int argc, char** argv) {
  TrainSettings settings{.epochs = 3, .batch_size = 4, .shuffle = false};
  Options options;
  std::string token;
  Flags flags;
  flags.number("--bad-sample", options.bad_sample, "It cannot be loaded").transient();
  flags.toggle("--ignore-sampling", options.ignores_sampling, "Know only of --batch-size");
  flags.toggle("--own-optimizer", options.has_own_optimizer, "Descend by the sign of the gradients' sum");
  flags.toggle("--noise", options.adds_noise, "Add noise to the inputs");
  flags.toggle("--sync-bn", options.syncs, "Normalize over all ranks");
  flags.text("--validation", options.validation, "The validation set's fingerprint").local();
  flags.text("--copy", options.copy, "Every rank saves the weights here").transient();
  flags.text("--token", token, "A secret").secret();
  settings.add_flags(flags);

  return launch(flags, argc, argv, [&](World& world) {
    default_random() = Random({0});
    Probe task(world, settings, options);
    if (options.syncs) task.model().synchronize_batch_norm(&world.group());
    train(world, task, settings, flags);
    for (int round = 0; round < 20 && !options.copy.empty(); ++round)
      save_weights(task.model(), options.copy);
  });
}
