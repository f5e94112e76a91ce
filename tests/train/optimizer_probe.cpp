// Applies an optimizer to given gradients. The file holds "weight.N" and "gradient.STEP.N"; a gradient that
// is missing is one that the step did not reach.
#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/io/tensor_file.hpp>
#include <ringlet/train/launch.hpp>
#include <ringlet/train/optimizers.hpp>

using namespace ringlet;

int main(int argc, char** argv) {
  std::string given, out, rule;
  int64_t steps = 0;
  SgdOptions options;
  Flags flags;
  flags.text("--init", given, "The weights and gradients");
  flags.text("--out", out, "The file to write");
  flags.choice("--optimizer", rule, {"sgd", "adam", "adamw"}, "The update rule");
  flags.number("--max-steps", steps, "Steps");
  flags.number("--lr", options.lr, "Learning rate");
  flags.number("--momentum", options.momentum, "Momentum");
  flags.number("--wd", options.weight_decay, "Weight decay");
  flags.number("--clip", options.clip, "Largest norm");
  return launch(flags, argc, argv, [&](World&) {
    const TensorFile file = read_tensor_file(given);
    const auto load = [&](const std::string& name) {
      if (!file.tensors.contains(name)) return Tensor();
      return Tensor::from(file.tensors.at(name).floats(), Shape(file.tensors.at(name).shape));
    };
    std::vector<Tensor> parameters;
    std::vector<NamedTensor> named;
    for (std::string name; file.tensors.contains(name = fmt::format("weight.{}", named.size()));) {
      parameters.push_back(load(name).set_requires_grad(true));
      named.push_back({name, parameters.back()});
    }

    const AdamOptions adam{.lr = options.lr, .weight_decay = options.weight_decay, .clip = options.clip};
    std::unique_ptr<Optimizer> optimizer;
    if (rule == "sgd") optimizer = std::make_unique<Sgd>(parameters, options);
    if (rule == "adam") optimizer = std::make_unique<Adam>(parameters, adam);
    if (rule == "adamw") optimizer = std::make_unique<AdamW>(parameters, adam);
    for (int64_t step = 0; step < steps; ++step) {
      optimizer->zero_grad();
      for (size_t index = 0; index < parameters.size(); ++index) {
        const Tensor gradient = load(fmt::format("gradient.{}.{}", step, index));
        if (gradient.defined()) add_gradient(parameters[index], gradient);
      }
      optimizer->step();
    }
    write_safetensors(out, named);
  });
}
