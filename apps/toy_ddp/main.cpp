// A throughput test: a deep stack of Linear layers fits noise.
#include <ringlet/core/error.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/layers/layers.hpp>
#include <ringlet/train/launch.hpp>
#include <ringlet/train/trainer.hpp>

namespace rl = ringlet;

namespace {

constexpr int64_t kInputs = 10, kOutputs = 5;

struct Toy : rl::Module {
  Toy(int64_t width, int layers) {
    stack.append<rl::Linear>(kInputs, width);
    for (int layer = 0; layer < layers; ++layer) stack.append<rl::Linear>(width, width);
    stack.append<rl::Linear>(width, kOutputs);
  }
  rl::Tensor forward(const rl::Tensor& x) override { return stack(x); }

  rl::Sequential& stack = add<rl::Sequential>("m");
};

rl::SamplerOptions in_order(rl::SamplerOptions options) {
  options.shuffle = false;
  return options;
}

// An epoch is one step on fresh samples. A sample follows from its place in the step, not from its rank.
class ToyTask : public rl::Task {
 public:
  ToyTask(rl::World& world, const rl::TrainSettings& settings, int64_t width, int layers)
      : model_(width, layers),
        samples_(settings.sampling().step_size(world.size())),
        sampler_(samples_, world, in_order(settings.sampling())) {}

  rl::Module& model() override { return model_; }
  rl::TaskTraits traits() const override {
    return {.samples = samples_,
            .fingerprint = "normal noise",
            .repeats = true,
            .saves_each_epoch = false,
            .loading_can_fail = false};
  }
  // A step cannot be left half done, so a position short of the end comes from a smaller global batch.
  void seek(int64_t epoch, int64_t /*position*/) override { sampler_.seek(epoch); }

  rl::BatchPlace load_batch() override {
    const rl::Sampler::Draw draw = sampler_.next().value();
    std::vector<float> inputs, targets;
    for (const int32_t sample : draw.samples) {
      rl::Random random({sampler_.key_of(sample)});
      for (int i = 0; i < kInputs; ++i) inputs.push_back(static_cast<float>(random.normal()));
      for (int i = 0; i < kOutputs; ++i) targets.push_back(static_cast<float>(random.normal()));
    }
    // A graph replays a step only while its batch stays where it is.
    const int64_t rows = std::ssize(draw.samples);
    if (!inputs_.defined() || inputs_.size(0) != rows) {
      inputs_ = rl::Tensor::empty({rows, kInputs});
      targets_ = rl::Tensor::empty({rows, kOutputs});
    }
    inputs_.assign(inputs);
    targets_.assign(targets);
    return draw.place;
  }

  Outcome forward() override { return {rl::mse_loss(model_(inputs_), targets_, samples_)}; }

 private:
  Toy model_;
  int64_t samples_;
  rl::Sampler sampler_;
  rl::Tensor inputs_, targets_;
};

}  // namespace

int main(int argc, char** argv) {
  int64_t width = 1024;
  int layers = 10;
  std::optional<int> world_size;
  rl::TrainSettings settings{.epochs = 1000, .batch_size = 20, .lr = 0.001};
  std::string model = "toy", data;

  rl::Flags flags("Trains a stack of Linear layers on noise, to test throughput. Each epoch is one step.");
  flags.section("Model");
  flags.number("--h", width, "Width of the layers", {1, 1e6});
  flags.number("--layers", layers, "Square layers between the first and the last", {0, 1e4});
  flags.number("--world-size", world_size, "Ranks to start, as --nproc", {1, 1024}).local().transient();
  flags.choice("--model", model, {"toy"}, "The only model");
  flags.text("--data", data, "Not used: the data is generated");
  settings.add_flags(flags);

  const auto after_parsing = [&] {
    settings.check(flags);
    if (!data.empty()) rl::fail<rl::InputError>("toy_ddp generates its data, so it takes no --data");
    return world_size;
  };
  const auto body = [&](rl::World& world) {
    rl::default_random() = rl::Random({static_cast<uint64_t>(settings.seed)});
    try {
      ToyTask task(world, settings, width, layers);
      const rl::TrainResult result = rl::train(world, task, settings, flags);
      if (world.is_main()) fmt::print("run time {:.3f}\n", result.train_seconds);
    } catch (const rl::OutOfMemory& error) {
      rl::fail("{}; lower --h, --layers or --batch-size", error.what());
    }
  };
  return rl::launch(flags, argc, argv, body, {after_parsing});
}
