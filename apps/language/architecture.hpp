// The model that a Hugging Face config.json describes.
#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include <ringlet/layers/models/language_model.hpp>

namespace ringlet {

struct Architecture {
  struct Matrix {
    std::string name;
    std::vector<int64_t> shape;
  };

  std::string model_type, class_name;
  LanguageSizes sizes{};
  double parameters = 0;
  double first_deviation = 0;  // of fresh weights

  // The tensors that show whether weights have these sizes. A block's name has its number after the prefix.
  std::string embedding, block_prefix;
  Matrix block_matrix;
  std::vector<Matrix> others;

  // `dropout` replaces every probability of the configuration.
  std::function<std::unique_ptr<LanguageModel>(std::optional<float> dropout)> make;
};

// An option that would change the model's results, and is not supported, is an InputError that names it.
Architecture architecture_of(const nlohmann::json& config);

}  // namespace ringlet
