#include <ringlet/train/weights.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>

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

// Files from before PyTorch 0.4.1 have no count of batches, and nothing here depends on it.
bool is_optional(const std::string& name) { return name.ends_with("num_batches_tracked"); }

// Pairs a model's tensors with a file's. A checkpoint keeps its weights in a section, such as `state_dict.`,
// beside others that are no concern here.
class Matcher {
 public:
  Matcher(const std::vector<NamedTensor>& state, const TensorFile& file) : file_(file) {
    // A model may have a real part called `module`. Then dropping it could make two names equal.
    if (!index(state)) {
      unwrap_ = false;
      index(state);
    }
    choose_section();
  }

  const std::string& section() const { return section_; }
  bool has_rival_section() const { return rivals_ > 0; }

  // The file's tensor for one of the model, or null.
  const StoredTensor* find(const std::string& name) const {
    const auto found = keys_.find(section_ + plain(name));
    return found == keys_.end() ? nullptr : &file_.tensors.at(found->second);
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

  std::string plain(const std::string& name) const { return unwrap_ ? unwrapped(name) : name; }

 private:
  bool index(const std::vector<NamedTensor>& state) {
    names_.clear();
    keys_.clear();
    for (const NamedTensor& named : state) names_.insert(plain(named.name));
    for (const auto& [key, tensor] : file_.tensors) keys_[plain(key)] = key;
    return names_.size() == state.size() && keys_.size() == file_.tensors.size();
  }

  // The one with the most of the model's names. Among equals the moving average wins, as it does in timm,
  // then a usual name, and then the shortest.
  void choose_section() {
    std::map<std::string, size_t> hits;
    for (const auto& [key_name, key] : keys_) {
      for (const std::string& name : names_) {
        if (!key_name.ends_with(name) || is_optional(name)) continue;
        const std::string section = key_name.substr(0, key_name.size() - name.size());
        if (section.empty() || section.ends_with('.')) ++hits[section];
      }
    }
    if (hits.empty()) return;
    const auto merit = [](const auto& hit) {
      const std::string& section = hit.first;
      const bool usual = section.empty() || section == "state_dict." || section == "model." ||
                         section == "model_state_dict.";
      const bool averaged = section == "state_dict_ema." || section == "model_ema.";
      return std::tuple(hit.second, averaged, usual, -std::ssize(section));
    };
    const auto best = std::ranges::max_element(hits, {}, merit);
    section_ = best->first;
    rivals_ = std::ranges::count_if(hits, [&](const auto& hit) { return hit.second == best->second; }) - 1;
  }

  const TensorFile& file_;
  bool unwrap_ = true;
  std::set<std::string> names_;
  Keys keys_;
  std::string section_;
  int64_t rivals_ = 0;
};

std::string top_part(const std::string& name) { return name.substr(0, name.find('.')); }

// What is to be copied where. Making it checks every name and shape, and changes nothing.
class Plan {
 public:
  Plan(const Module& model, const TensorFile& file, const LoadOptions& options)
      : file_(file), options_(options), state_(model.state()), matcher_(state_, file) {
    if (matcher_.has_rival_section()) {
      notices.push_back(fmt::format("{} holds several sets of weights; using those under {}", file.path,
                                    shown(matcher_.section())));
    }
    Keys surplus = matcher_.surplus();
    const auto in_body = [&](const NamedTensor& named) { return !in_head(named.name); };
    const auto has_its_head = [&](const NamedTensor& named) { return in_body(named) || rows_fit(named); };
    const bool other_head = options.head_rows.empty() && std::ranges::any_of(state_, in_body) &&
                            !std::ranges::all_of(state_, has_its_head);
    if (other_head) set_head_aside(surplus);
    refuse_missing(surplus);
    check_shapes();
    refuse(surplus);
  }

  void carry_out() const {
    for (const auto& [name, tensor] : state_) {
      const StoredTensor* stored = matcher_.find(name);
      if (stored == nullptr || (fresh_head_ && in_head(name))) continue;
      if (in_head(name) && !options_.head_rows.empty()) {
        copy_rows(*stored, tensor);
      } else {
        stored->copy_to(tensor);
      }
      if (name.ends_with("running_var") &&
          std::ranges::any_of(tensor.values(), [](float x) { return x < 0; })) {
        fail<InputError>("{} is damaged: it holds a negative variance", stored->origin);
      }
    }
  }

  std::vector<std::string> notices;

 private:
  bool in_head(const std::string& name) const {
    return !options_.replaceable_head.empty() && name.starts_with(options_.replaceable_head + ".");
  }

  // Whether the file has this tensor, with any number of rows.
  bool rows_fit(const NamedTensor& named) const {
    const StoredTensor* stored = matcher_.find(named.name);
    const std::span<const int64_t> sizes = named.tensor.shape().sizes();
    return stored != nullptr && !stored->shape.empty() && !sizes.empty() &&
           std::ranges::equal(std::span(stored->shape).subspan(1), sizes.subspan(1));
  }

  // The file's head is all that lies outside the parts of the model's body. So a deeper body is still
  // refused.
  void set_head_aside(Keys& surplus) {
    std::set<std::string> body, dropped;
    for (const auto& [name, tensor] : state_) {
      if (!in_head(name)) body.insert(top_part(matcher_.plain(name)));
      if (in_head(name) && matcher_.find(name) != nullptr) dropped.insert(shown(options_.replaceable_head));
    }
    std::erase_if(surplus, [&](const auto& entry) {
      const bool of_head = in_head(entry.first) || !body.contains(top_part(entry.first));
      if (of_head) dropped.insert(shown(top_part(entry.first)));
      return of_head;
    });
    fresh_head_ = true;
    const std::string found =
        dropped.empty() ? "no head" : fmt::format("another head ({})", fmt::join(dropped, ", "));
    notices.push_back(
        fmt::format("{} has {}; '{}' starts fresh", file_.path, found, options_.replaceable_head));
  }

  void refuse_missing(const Keys& surplus) const {
    std::vector<const NamedTensor*> missing;
    for (const NamedTensor& named : state_) {
      if (is_optional(named.name) || (fresh_head_ && in_head(named.name))) continue;
      const auto supplies_it = [&](const NamedTensor& other) {  // a tied tensor needs only one of its names
        return other.tensor.is(named.tensor) && matcher_.find(other.name) != nullptr;
      };
      if (std::ranges::none_of(state_, supplies_it)) missing.push_back(&named);
    }
    if (missing.empty()) return;
    const Keys others = surplus.empty() ? matcher_.surplus() : surplus;
    fail<InputError>("{} lacks {} of the model's {} tensors, such as '{}' {}{}", file_.path, missing.size(),
                     state_.size(), missing[0]->name, missing[0]->tensor.shape().str(),
                     others.empty() ? "" : "; it has others, such as " + shown(others.begin()->second));
  }

  void check_shapes() {
    for (const NamedTensor& named : state_) {
      const StoredTensor* stored = matcher_.find(named.name);
      if (stored == nullptr || (fresh_head_ && in_head(named.name))) continue;
      if (in_head(named.name) && rows_fit(named)) {
        check_rows(*stored, named.tensor.size(0));
      } else if (!std::ranges::equal(stored->shape, named.tensor.shape().sizes())) {
        fail<InputError>("{} has shape [{}], but the model needs {}", stored->origin,
                         fmt::join(stored->shape, ", "), named.tensor.shape().str());
      }
    }
  }

  void check_rows(const StoredTensor& stored, int64_t outputs) {
    const std::vector<int64_t>& rows = options_.head_rows;
    if (rows.empty()) {
      if (stored.shape[0] == outputs) return;
      fresh_head_ = true;
      notices.push_back(
          fmt::format("the head '{}' in {} has {} outputs, not {}; it is replaced by a fresh one",
                      options_.replaceable_head, file_.path, stored.shape[0], outputs));
    } else if (std::ssize(rows) != outputs) {
      fail("load_weights: head_rows has {} entries for a head of {} outputs", rows.size(), outputs);
    } else if (std::ranges::max(rows) >= stored.shape[0]) {
      fail<InputError>("{} has {} outputs, too few for its class number {}", stored.origin, stored.shape[0],
                       std::ranges::max(rows));
    }
  }

  void copy_rows(const StoredTensor& stored, const Tensor& tensor) const {
    const Tensor whole = Tensor::zeros(Shape(stored.shape));
    stored.copy_to(whole);
    const std::vector<float> saved = whole.values();
    std::vector<float> values = tensor.values();
    const int64_t width = tensor.shape().with(0, 1).count();
    for (int64_t output = 0; output < tensor.size(0); ++output) {
      const int64_t row = options_.head_rows[output];
      if (row >= 0) std::copy_n(saved.begin() + row * width, width, values.begin() + output * width);
    }
    tensor.assign(values);
  }

  // Old GPT-2 files hold their causal masks, and some repeat the embedding as the head that is tied to it.
  // PyTorch's AveragedModel counts its updates.
  bool is_redundant(const std::string& name, const StoredTensor& tensor) const {
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name == "n_averaged")
      return true;
    const StoredTensor* embedding = matcher_.find("wte.weight");
    return name == "lm_head.weight" && embedding != nullptr && embedding->read() == tensor.read();
  }

  void refuse(const Keys& surplus) const {
    for (const auto& [name, key] : surplus) {
      const StoredTensor& tensor = file_.tensors.at(key);
      if (is_redundant(name, tensor)) continue;
      fail<InputError>("{} holds {} [{}], for which the model has no place", file_.path, shown(key),
                       fmt::join(tensor.shape, ", "));
    }
  }

  const TensorFile& file_;
  const LoadOptions& options_;
  std::vector<NamedTensor> state_;
  Matcher matcher_;
  bool fresh_head_ = false;
};

}  // namespace

std::vector<std::string> load_weights(Module& model, const TensorFile& file, const LoadOptions& options) {
  const Plan plan(model, file, options);
  plan.carry_out();
  return plan.notices;
}

bool weights_fit(const Module& model, const TensorFile& file, const LoadOptions& options) {
  try {
    const Plan plan(model, file, options);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

const StoredTensor* find_weight(const TensorFile& file, const std::string& name) {
  return Matcher({{name, {}}}, file).find(name);
}

void save_weights(const Module& model, const std::string& path, const Metadata& metadata) {
  Metadata marked = metadata;
  marked.emplace("format", "pt");  // transformers refuses a file without it
  write_safetensors(path, model.state(), marked);
}

}  // namespace ringlet
