// Two towers, whose every pair in the global batch is compared, whichever ranks hold it.
#include <tests/own_models/steps.hpp>

struct Towers : rl::Module {
  rl::Linear &left = add<rl::Linear>("left", 6, 4), &right = add<rl::Linear>("right", 7, 4);
  rl::Tensor log_scale = add_parameter("log_scale", rl::ones({}));

  rl::Tensor loss(const rl::Tensor& a, const rl::Tensor& b, rl::ProcessGroup& group) {
    const rl::Tensor x = rl::all_gather(rl::normalize(left(a)), group),
                     y = rl::all_gather(rl::normalize(right(b)), group);
    const rl::Tensor logits = rl::exp(log_scale) * rl::matmul(x, rl::transpose(y, 0, 1)),
                     own = rl::arange(x.size(0));
    return (rl::cross_entropy(logits, own) + rl::cross_entropy(rl::transpose(logits, 0, 1), own)) / 2;
  }
};

int main(int argc, char** argv) {
  return train_steps(
      argc, argv, [] { return Towers(); },
      [](Towers& model, const rl::Batch& batch, rl::World& world) {
        return model.loss(batch.tensors[0], batch.tensors[1], world.group());
      });
}
