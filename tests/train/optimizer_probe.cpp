// Applies an optimizer to given gradients. The file holds "weight.N" and "gradient.STEP.N"; a gradient that
// is missing is one that the step did not reach.
#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/io/tensor_file.hpp>
#include <ringlet/train/launch.hpp>
#include <ringlet/train/optimizers.hpp>
#include <ringlet/train/settings.hpp>

using namespace ringlet;

int main(int argc, char** argv) {
  TrainSettings settings;
  Flags flags;
  settings.add_flags(flags);
  return launch(flags, argc, argv, [&](World&) {
    const TensorFile file = read_tensor_file(settings.init);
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

    const std::unique_ptr<Optimizer> optimizer = settings.make_optimizer(parameters);
    for (int64_t step = 0; step < settings.max_steps; ++step) {
      optimizer->zero_grad();
      for (size_t index = 0; index < parameters.size(); ++index) {
        const Tensor gradient = load(fmt::format("gradient.{}.{}", step, index));
        if (gradient.defined()) add_gradient(parameters[index], gradient);
      }
      optimizer->step();
    }
    write_safetensors(settings.out, named);
  });
}
