// A regression from the rows of a table of floats.
#include <tests/own_models/steps.hpp>

struct Forecaster : rl::Module {
  rl::LSTM& lstm = add<rl::LSTM>("lstm", 3, 8, rl::LstmOptions{.num_layers = 2, .batch_first = true});
  rl::Linear& head = add<rl::Linear>("head", 8, 2);
  rl::Tensor forward(const rl::Tensor& x) override { return head(rl::select(lstm(x), 1, -1)); }
};

int main(int argc, char** argv) {
  return train_steps(
      argc, argv, [] { return Forecaster(); },
      [](rl::Module& model, const rl::Batch& batch, rl::World&) {
        return rl::mse_loss(model(batch.inputs), batch.targets);
      });
}
