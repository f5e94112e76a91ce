// SGD and Adam. Clipping, decay and the update share one pass over the flat buffers.
#define HWY_TARGET_INCLUDE "ringlet/cpu/kernels/optimizers.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include <ringlet/cpu/kernels/kernels.hpp>
#include <ringlet/cpu/kernels/loops-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace ringlet::cpu::HWY_NAMESPACE {
namespace {

bool is_skipped(const Update& update) {
  return update.count == 0 || (update.loss != nullptr && !std::isfinite(*update.loss));
}

float clip_factor(const Update& update) {
  if (update.squared_norm == nullptr) return 1;
  const float factor = update.max_norm / (std::sqrt(*update.squared_norm) + 1e-6F);
  return factor > 1 ? 1 : factor;  // a NaN stays, as in PyTorch
}

template <class Lanes>
HWY_INLINE void store_weights(const Update& update, Vec weights, int64_t i, Lanes lanes) {
  lanes.store(weights, update.weights + i);
  if (update.rounded != nullptr) lanes.store(weights, update.rounded + i);
}

void sgd(const Context& context, const SgdUpdate& args) {
  if (is_skipped(args)) return;
  const float clip = clip_factor(args);
  const float lr = *args.lr;
  parallel_vectors(context, args.count, 3, [=](int64_t i, auto lanes) {
    const Vec weight = lanes.load(args.weights + i);
    Vec direction = lanes.load(args.gradients + i) * splat(clip);
    if (args.weight_decay != 0) direction = hn::MulAdd(weight, splat(args.weight_decay), direction);
    if (args.velocity != nullptr) {
      const Vec velocity = hn::MulAdd(lanes.load(args.velocity + i), splat(args.momentum), direction);
      lanes.store(velocity, args.velocity + i);
      direction = args.nesterov ? hn::MulAdd(velocity, splat(args.momentum), direction) : velocity;
    }
    store_weights(args, hn::NegMulAdd(direction, splat(lr), weight), i, lanes);
  });
}

void adam(const Context& context, const AdamUpdate& args) {
  if (is_skipped(args)) return;
  const float clip = clip_factor(args);
  const double lr = *args.lr;
  const auto step_size = static_cast<float>(lr / (1 - std::pow(args.beta1, *args.step)));
  const auto root_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(args.beta2, *args.step)));
  const auto mean_rate = static_cast<float>(1 - args.beta1);
  const auto square_rate = static_cast<float>(1 - args.beta2);
  const auto square_keep = static_cast<float>(args.beta2);
  // Adam decays through the gradient, and AdamW shrinks the weight itself.
  const float coupled_decay = args.decoupled_decay ? 0 : args.weight_decay;
  const auto weight_keep = static_cast<float>(args.decoupled_decay ? 1 - lr * args.weight_decay : 1);

  // A weight that has never had a gradient stays as it is: a token not yet seen, or a tap that only meets
  // padding.
  const bool may_rest = args.weight_decay == 0 && args.epsilon >= 1e-12F;

  const auto resting = [=](Vec gradient, Vec square) {
    return hn::And(hn::FirstN(kFloats, may_rest ? kLanes : 0),
                   hn::And(gradient == zeros(), square == zeros()));
  };
  const auto update = [=](int64_t i, auto lanes) {
    Vec gradient = lanes.load(args.gradients + i) * splat(clip);
    const Vec old_square = lanes.load(args.mean_square + i);
    const Mask rests = resting(gradient, old_square);
    const Vec weight = lanes.load(args.weights + i), old_mean = lanes.load(args.mean + i);
    if (coupled_decay != 0) gradient = hn::MulAdd(weight, splat(coupled_decay), gradient);

    const Vec mean = hn::MulAdd(gradient - old_mean, splat(mean_rate), old_mean);
    const Vec mean_square =
        hn::MulAdd(gradient * splat(square_rate), gradient, old_square * splat(square_keep));
    lanes.store(hn::IfThenElse(rests, old_mean, mean), args.mean + i);
    lanes.store(mean_square, args.mean_square + i);

    const Vec denominator = hn::MulAdd(hn::Sqrt(mean_square), splat(root_correction), splat(args.epsilon));
    const Vec moved = hn::NegMulAdd(mean / denominator, splat(step_size), weight * splat(weight_keep));
    store_weights(args, hn::IfThenElse(rests, weight, moved), i, lanes);
  };

  // Only the start of a run is passed over. A choice for each vector would be too hard to predict.
  constexpr int64_t kRun = 16 * kLineFloats;
  parallel_for(context, divide_up(args.count, kRun), 7 * kRun, [=](int64_t begin, int64_t end) {
    const auto local = update;
    for (int64_t first = begin * kRun; first < end * kRun; first += kRun) {
      const int64_t last = std::min(first + kRun, args.count);
      int64_t i = first;
      while (i + kLanes <= last && hn::AllTrue(kFloats, resting(load(args.gradients + i) * splat(clip),
                                                                load(args.mean_square + i))))
        i += kLanes;
      for_each_vector(i, last, local);
    }
  });
}

}  // namespace
}  // namespace ringlet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringlet::cpu::kernels {
RINGLET_EXPORT_KERNEL(sgd);
RINGLET_EXPORT_KERNEL(adam);
}  // namespace ringlet::cpu::kernels
#endif
