// The Llama block again, but read from PyTorch's file: a model that takes token ids and is no classifier.
#include <tests/own_models/steps.hpp>

int main(int argc, char** argv) {
  std::unique_ptr<rl::Module> exported;
  return train_steps(
      argc, argv, [&]() -> rl::Module& { return *(exported = rl::load_exported("net.pt2")); },
      [](rl::Module& model, const rl::Batch& batch, rl::World&) {
        return rl::cross_entropy(rl::transpose(model(batch.inputs), 1, 2), batch.targets,
                                 {.ignore_index = -100});
      });
}
