// What the two examples share: noisy pictures of a disc, and a task that trains a model on them.
#pragma once

#include <ringlet/ringlet.hpp>

namespace rl = ringlet;

inline constexpr int kSide = 64, kSamples = 256;

struct Discs {
  rl::Tensor centres = kSide * rl::rand({kSamples, 2, 1, 1});
  rl::Tensor down = rl::slice(centres, 1, 0, 1), across = rl::slice(centres, 1, 1);

  // [samples, 1, side, side]: 1 inside the disc
  rl::Tensor masks() const {
    const rl::Tensor rows = rl::unsqueeze(rl::arange(kSide), 1) - down, columns = rl::arange(kSide) - across;
    return rl::to(rows * rows + columns * columns < 12 * 12, rl::DType::f32);
  }
  rl::Tensor pictures() const { return 2 * masks() + rl::randn({kSamples, 3, kSide, kSide}); }
  // [samples]: the quarter of the picture that the centre lies in
  rl::Tensor quarters() const { return rl::reshape(2 * (down > kSide / 2) + (across > kSide / 2), {-1}); }
};

using Loss = rl::Tensor (*)(const rl::Tensor& outputs, const rl::Tensor& targets);

// As a Task, a model gets the flags, logs, checkpoints and CUDA graphs of the built-in programs.
class DiscTask : public rl::Task {
 public:
  DiscTask(rl::Module& net, const std::vector<rl::Tensor>& data, Loss loss, rl::World& world,
           const rl::TrainSettings& settings)
      : net_(net), loss_(loss), loader_(data, world, settings.loading()) {}

  rl::Module& model() override { return net_; }
  rl::TaskTraits traits() const override {
    return {.samples = kSamples, .fingerprint = "discs", .repeats = true};
  }
  void seek(int64_t epoch, int64_t position) override { loader_.seek(epoch, position); }
  rl::BatchPlace load_batch() override { return *(batch_ = loader_.next()); }
  Outcome forward() override { return {loss_(net_(batch_->inputs), batch_->targets)}; }

 private:
  rl::Module& net_;
  Loss loss_;
  rl::Loader loader_;
  const rl::Batch* batch_ = nullptr;
};

// `make_model` runs on every rank, once its device is ready.
template <class MakeModel>
int train_on_discs(int argc, char** argv, const char* about, rl::TrainSettings settings, MakeModel make_model,
                   rl::Tensor (Discs::*targets)() const, Loss loss) {
  rl::Flags flags(about);
  settings.add_flags(flags);
  const auto body = [&](rl::World& world) {
    rl::default_random() = rl::Random({static_cast<uint64_t>(settings.seed)});
    const Discs discs;
    auto net = make_model();
    DiscTask task(net, {discs.pictures(), (discs.*targets)()}, loss, world, settings);
    rl::train(world, task, settings, flags);
  };
  const auto after_parsing = [&] {
    settings.check(flags);
    return std::optional<int>();
  };
  return rl::launch(flags, argc, argv, body, {after_parsing});
}
