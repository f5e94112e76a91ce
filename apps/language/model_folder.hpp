// A GPT-2 as Hugging Face stores it: a folder with a configuration, a tokenizer and weights.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ringlet/io/tensor_file.hpp>
#include <ringlet/layers/models/gpt2.hpp>

namespace ringlet {

// Where a folder's weights may be, in order of preference. An index lists several files.
inline constexpr const char* kWeightFiles[] = {"model.safetensors", "model.safetensors.index.json",
                                               "pytorch_model.bin", "pytorch_model.bin.index.json"};

// `name` itself if it is a folder, and else that model's folder in the Hugging Face cache.
std::string find_gpt2(const std::string& name);

class ModelFolder {
 public:
  // `weights` is a file that stands in for the folder's own weights, or empty.
  explicit ModelFolder(std::string path, std::string weights = "");

  const std::string& path() const { return path_; }
  const Gpt2Config& config() const { return config_; }

  bool has_weights() const;
  // Opened on first use.
  const TensorFile& weights() const;
  // Throws an InputError, before a model takes any memory, if the weights have other sizes than config.json.
  void check_sizes() const;
  // Returns notices for the user.
  std::vector<std::string> load_into(Gpt2& model) const;

  // The id that training ends each text with, for the saved folder to name.
  void set_end_of_text(int32_t id);
  // Writes a folder like this one, with `model`'s weights.
  void save(const Gpt2& model, const std::string& destination, Metadata metadata) const;

 private:
  std::string path_, weights_path_;
  mutable std::optional<TensorFile> weights_;
  Gpt2Config config_;
  // The configuration and the tokenizer, read at the start, since training may outlast the folder.
  std::map<std::string, std::string> small_files_;
};

}  // namespace ringlet
