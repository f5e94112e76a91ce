#include <apps/examples/vision/vit.hpp>
#include <tests/own_models/steps.hpp>

int main(int argc, char** argv) {
  return train_steps(
      argc, argv, [] { return VisionTransformer(12, 4, 16, 2, 2, 5); },
      [](rl::Module& model, const rl::Batch& batch, rl::World&) {
        return rl::cross_entropy(model(batch.inputs), batch.targets);
      });
}
