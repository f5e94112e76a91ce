#include <apps/examples/vision/unet.hpp>
#include <tests/own_models/steps.hpp>

int main(int argc, char** argv) {
  return train_steps(
      argc, argv, [] { return UNet(8); },
      [](rl::Module& model, const rl::Batch& batch, rl::World&) {
        return rl::binary_cross_entropy_with_logits(model(batch.inputs), batch.targets);
      });
}
