#include <ringlet/train/task.hpp>

#include <ringlet/train/weights.hpp>

namespace ringlet {

std::vector<std::string> Task::load_initial_weights(const std::string& path) {
  return load_weights(model(), read_tensor_file(path));
}

}  // namespace ringlet
