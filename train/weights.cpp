#include <ringlet/train/weights.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include <ringlet/core/error.hpp>
#include <ringlet/io/common.hpp>

namespace ringlet {
namespace {

// The file's keys, by the names under which they are matched.
using Keys = std::map<std::string, std::string>;

// The name without the parts that DistributedDataParallel, torch.compile and Hugging Face's models put in.
std::string unwrapped(const std::string& name) {
  std::string dotted = "." + name;
  for (const std::string_view wrapper : {".module.", "._orig_mod.", ".transformer."}) {
    for (size_t at = 0; (at = dotted.find(wrapper, at)) != std::string::npos;) {
      dotted.erase(at, wrapper.size() - 1);
    }
  }
  return dotted.substr(1);
}

// Pairs a model's tensors with a file's. A checkpoint keeps its weights in a section, such as `state_dict.`,
// beside others that are no concern here.
class Matcher {
 public:
  Matcher(const std::vector<NamedTensor>& state, const TensorFile& file) {
    // A model may have a real part called `module`. Then dropping it could make two names equal.
    if (!index(state, file)) {
      unwrap_ = false;
      index(state, file);
    }
    choose_section();
  }

  const std::string& section() const { return section_; }
  bool has_rival_section() const { return rivals_ > 0; }

  // The file's key for a tensor of the model, or null.
  const std::string* key_for(const std::string& name) const {
    const auto found = keys_.find(section_ + plain(name));
    return found == keys_.end() ? nullptr : &found->second;
  }

  // What the section holds beyond the model's tensors.
  Keys surplus() const {
    Keys surplus;
    for (const auto& [name, key] : keys_) {
      if (!name.starts_with(section_)) continue;
      if (!names_.contains(name.substr(section_.size()))) surplus[name.substr(section_.size())] = key;
    }
    return surplus;
  }

 private:
  std::string plain(const std::string& name) const { return unwrap_ ? unwrapped(name) : name; }

  bool index(const std::vector<NamedTensor>& state, const TensorFile& file) {
    names_.clear();
    keys_.clear();
    for (const NamedTensor& named : state) names_.insert(plain(named.name));
    for (const auto& [key, tensor] : file.tensors) keys_[plain(key)] = key;
    return names_.size() == state.size() && keys_.size() == file.tensors.size();
  }

  // The one with the most of the model's names. Among equals, such as the weights and their moving average, a
  // usual name wins, and then the shortest.
  void choose_section() {
    std::map<std::string, size_t> hits;
    for (const auto& [key_name, key] : keys_) {
      for (const std::string& name : names_) {
        if (!key_name.ends_with(name)) continue;
        const std::string section = key_name.substr(0, key_name.size() - name.size());
        if (section.empty() || section.ends_with('.')) ++hits[section];
      }
    }
    if (hits.empty()) return;
    const auto merit = [](const auto& hit) {
      const std::string& section = hit.first;
      const bool usual = section.empty() || section == "state_dict." || section == "model." ||
                         section == "model_state_dict.";
      return std::tuple(hit.second, usual, -std::ssize(section));
    };
    const auto best = std::ranges::max_element(hits, {}, merit);
    section_ = best->first;
    rivals_ = std::ranges::count_if(hits, [&](const auto& hit) { return hit.second == best->second; }) - 1;
  }

  bool unwrap_ = true;
  std::set<std::string> names_;
  Keys keys_;
  std::string section_;
  int64_t rivals_ = 0;
};

bool differs_in_outputs_only(const std::vector<int64_t>& stored, const Shape& shape) {
  return !stored.empty() && shape.rank() > 0 &&
         std::ranges::equal(std::span(stored).subspan(1), shape.sizes().subspan(1));
}

// Old GPT-2 files hold their causal masks, and some repeat the embedding as the head that is tied to it.
bool is_redundant(const std::string& name, const StoredTensor& tensor, const TensorFile& file,
                  const Matcher& matcher) {
  if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")) return true;
  const std::string* embedding = matcher.key_for("wte.weight");
  return name == "lm_head.weight" && embedding != nullptr &&
         file.tensors.at(*embedding).read() == tensor.read();
}

void refuse_missing(const std::vector<NamedTensor>& state, const TensorFile& file, const Matcher& matcher) {
  std::vector<const NamedTensor*> missing;
  for (const NamedTensor& named : state) {
    const auto supplies_it = [&](const NamedTensor& other) {  // a tied tensor needs only one of its names
      return other.tensor.is(named.tensor) && matcher.key_for(other.name) != nullptr;
    };
    // Files from before PyTorch 0.4.1 have no count of batches, and nothing here depends on it.
    if (!named.name.ends_with("num_batches_tracked") && std::ranges::none_of(state, supplies_it)) {
      missing.push_back(&named);
    }
  }
  if (missing.empty()) return;
  const Keys surplus = matcher.surplus();
  fail<InputError>("{} lacks {} of the model's {} tensors, such as '{}' {}{}", file.path, missing.size(),
                   state.size(), missing[0]->name, missing[0]->tensor.shape().str(),
                   surplus.empty() ? "" : "; it has others, such as " + shown(surplus.begin()->second));
}

}  // namespace

std::vector<std::string> load_weights(Module& model, const TensorFile& file, const LoadOptions& options) {
  const std::vector<NamedTensor> state = model.state();
  const Matcher matcher(state, file);
  refuse_missing(state, file, matcher);

  std::vector<std::string> notices;
  if (matcher.has_rival_section()) {
    notices.push_back(fmt::format("{} holds several sets of weights; using those under {}", file.path,
                                  shown(matcher.section())));
  }
  const auto in_head = [&](const std::string& name) {
    return !options.replaceable_head.empty() && name.starts_with(options.replaceable_head + ".");
  };
  bool replace_head = false;
  for (const auto& [name, tensor] : state) {
    const std::string* key = matcher.key_for(name);
    if (key == nullptr) continue;
    const std::vector<int64_t>& shape = file.tensors.at(*key).shape;
    if (std::ranges::equal(shape, tensor.shape().sizes())) continue;
    if (!in_head(name) || !differs_in_outputs_only(shape, tensor.shape())) {
      fail<InputError>("{}: {} has shape [{}], but the model needs {}", file.path, shown(*key),
                       fmt::join(shape, ", "), tensor.shape().str());
    }
    if (!std::exchange(replace_head, true)) {
      notices.push_back(
          fmt::format("the head '{}' in {} has {} outputs, not {}; it is replaced by a fresh one",
                      options.replaceable_head, file.path, shape[0], tensor.size(0)));
    }
  }
  for (const auto& [name, key] : matcher.surplus()) {
    const StoredTensor& tensor = file.tensors.at(key);
    if (!is_redundant(name, tensor, file, matcher)) {
      fail<InputError>("{} holds {} [{}], for which the model has no place", file.path, shown(key),
                       fmt::join(tensor.shape, ", "));
    }
  }

  for (const auto& [name, tensor] : state) {
    const std::string* key = matcher.key_for(name);
    if (key != nullptr && !(replace_head && in_head(name))) file.tensors.at(*key).copy_to(tensor);
  }
  return notices;
}

void save_weights(const Module& model, const std::string& path, const Metadata& metadata) {
  Metadata marked = metadata;
  marked.emplace("format", "pt");  // transformers refuses a file without it
  write_safetensors(path, model.state(), marked);
}

}  // namespace ringlet
