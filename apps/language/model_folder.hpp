// A language model as Hugging Face stores it: a folder with a configuration, a tokenizer and weights.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <apps/language/architecture.hpp>
#include <ringlet/data/text/tokenizer.hpp>
#include <ringlet/io/tensor_file.hpp>

namespace ringlet {

// Where a folder's weights may be, in order of preference. An index lists several files.
inline constexpr const char* kWeightFiles[] = {"model.safetensors", "model.safetensors.index.json",
                                               "pytorch_model.bin", "pytorch_model.bin.index.json"};

// `name` itself if it is a folder, and else that model's folder in the Hugging Face cache.
std::string find_language_model(const std::string& name, bool needs_weights = true);

// What --from-scratch changes in a configuration.
struct FreshModel {
  std::optional<int64_t> blocks, heads, width;
  std::string tokenizer;     // "bytes", a folder or a hub name; or empty
  int64_t positions = 1024;  // where there is no configuration to go by
};

class ModelFolder {
 public:
  // `weights` is a file that stands in for the folder's own weights, or empty.
  explicit ModelFolder(std::string path, std::string weights = "");
  // A model that has no weights yet, like the one in a folder. If `like` is empty, it is a GPT-2 over bytes.
  static ModelFolder from_scratch(const std::string& like, const FreshModel& fresh);

  // For messages.
  std::string name() const;
  const Architecture& architecture() const { return architecture_; }
  const LanguageSizes& sizes() const { return architecture_.sizes; }
  Tokenizer tokenizer(bool as_in_format_1 = false) const;
  // The tokens that end a generated text, where generation_config.json lists several.
  std::vector<int32_t> further_ends() const;

  bool has_weights() const;
  // Opened on first use.
  const TensorFile& weights() const;
  // Throws an InputError, before a model takes any memory, if the weights have other sizes than config.json.
  void check_sizes() const;
  // Returns notices for the user.
  std::vector<std::string> load_into(LanguageModel& model) const;

  // The id that training ends each text with, for the saved folder to name.
  void set_end_of_text(int32_t id);
  // Writes a folder like this one, with `model`'s weights.
  void save(const LanguageModel& model, const std::string& destination, Metadata metadata) const;

 private:
  ModelFolder() = default;
  void keep_tokenizer_files();
  // It drops all other small files. An empty name stands for bytes.
  void replace_tokenizer(const std::string& folder);

  std::string path_, weights_path_, tokenizer_folder_;
  bool is_fresh_ = false;
  mutable std::optional<TensorFile> weights_;
  mutable std::optional<Tokenizer> tokenizer_;
  Architecture architecture_;
  // The configuration and the tokenizer, read at the start, since training may outlast the folder.
  std::map<std::string, std::string> small_files_;
};

}  // namespace ringlet
