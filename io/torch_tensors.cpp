#include <ringlet/io/torch_tensors.hpp>

#include <algorithm>

#include <ringlet/core/memory_limit.hpp>

namespace ringlet::torch_save {
namespace {

using Kind = PickleValue::Kind;
using Bytes = std::vector<std::byte>;

// Values may share their parts, so a short pickle can describe a vast tree. These bound the walk through it.
constexpr size_t kDeepestNesting = 64;
constexpr int64_t kWalkBudget = 64 << 20;  // in values passed and bytes kept
constexpr size_t kMostDimensions = 16;
// A view that repeats elements may be larger than its storage, up to this many bytes.
constexpr uint64_t kLargestRepeatedView = 64 << 20;

// In the order of StoredType.
constexpr std::string_view kStorageNames[] = {
    "DoubleStorage", "FloatStorage", "HalfStorage", "BFloat16Storage", "LongStorage",
    "IntStorage",    "ShortStorage", "CharStorage", "ByteStorage",     "BoolStorage"};

[[noreturn]] void unsupported(const std::string& path, std::string_view name) {
  fail<InputError>("{} holds a kind of tensor that is not supported ({})", path, shown(name));
}

// Whether it stays within a storage of `count` elements.
bool fits(const View& view, uint64_t count) {
  if (view.offset < 0 || view.shape.size() != view.strides.size()) return false;
  if (std::ranges::find(view.shape, 0) != view.shape.end()) return true;
  int64_t last = view.offset, reach = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.strides[axis] < 0 || __builtin_mul_overflow(view.shape[axis] - 1, view.strides[axis], &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      return false;
    }
  }
  return static_cast<uint64_t>(last) < count;
}

bool is_dense(const View& view) {
  int64_t stride = 1;
  for (size_t axis = view.shape.size(); axis-- > 0; stride *= view.shape[axis]) {
    if (view.shape[axis] != 1 && view.strides[axis] != stride) return false;
  }
  return true;
}

Bytes read_view(const std::string& path, const Storage& storage, View view, size_t element, size_t bytes) {
  if (bytes == 0) return {};
  Bytes stored = storage.read();
  const std::byte* first = stored.data() + view.offset * element;
  if (is_dense(view) && bytes == stored.size()) return stored;
  require_memory(static_cast<double>(bytes), path);
  if (is_dense(view)) return {first, first + bytes};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    view.strides[axis] *= view.shape[axis] > 1 ? static_cast<int64_t>(element) : 0;
  }
  Bytes gathered(bytes);
  gather(first, element, view.shape, view.strides, gathered.data());
  return gathered;
}

class Collector : Inspector {
 public:
  Collector(const std::string& path, const Outside& outside)
      : Inspector(path), outside_(outside), file_{path} {}

  TensorFile collect(const PickleValue& root) && {
    visit(root, "");
    return std::move(file_);
  }

 private:
  void visit(const PickleValue& value, const std::string& name) {
    if (std::ranges::find(ancestors_, &value) != ancestors_.end()) return;
    spend(name.size() + value.items.size());
    ancestors_.push_back(&value);
    if (value.kind == Kind::reference) visit_reference(value, name);
    if (value.kind == Kind::call) visit_call(value, name);
    if (value.attributes != nullptr && !is_old_variable(value)) visit(*value.attributes, name);
    const size_t step = value.has_keys ? 2 : 1;
    for (size_t index = 0; index < value.items.size(); index += step) {
      const PickleValue& first = *value.items[index];
      visit_member(value.has_keys ? first : PickleValue{Kind::integer, static_cast<int64_t>(index)},
                   *value.items[index + step - 1], name);
    }
    ancestors_.pop_back();
  }

  void visit_member(const PickleValue& key, const PickleValue& value, const std::string& name) {
    if (value.kind != Kind::call && value.kind != Kind::reference && value.items.empty()) return;
    // A pickled nn.Module keeps its parts in these three, which its state_dict leaves out of the names.
    if (key.text == "_modules" || key.text == "_parameters" || key.text == "_buffers") {
      return visit(value, name);
    }
    const std::string part = key.kind == Kind::text ? std::string(key.text) : std::to_string(key.integer);
    visit(value, name.empty() ? part : name + "." + part);
  }

  void visit_reference(const PickleValue& reference, const std::string& name) {
    if (reference.arguments->kind != Kind::text) return;
    const auto found = outside_.tensors.find(reference.arguments->text);
    if (found != outside_.tensors.end()) keep(name, found->second);
  }

  // Before PyTorch 0.4 a parameter was an object around a tensor, which came first in its state.
  static bool is_old_variable(const PickleValue& value) {
    return value.kind == Kind::call && value.callee->module.starts_with("torch.") &&
           (value.callee->text == "Parameter" || value.callee->text == "Variable");
  }

  void visit_call(const PickleValue& call, const std::string& name) {
    const std::string_view function = call.callee->text;
    if (function == "OrderedDict" && !call.arguments->items.empty()) {  // Python 2 passes a list of pairs
      const auto& pairs = call.arguments->items[0]->items;
      spend(pairs.size());
      for (const PickleValue* pair : pairs) {
        if (pair->items.size() == 2) visit_member(*pair->items[0], *pair->items[1], name);
      }
    }
    if (is_old_variable(call)) {
      for (const PickleValue* parts : {call.arguments, call.attributes}) {
        if (parts != nullptr && !parts->items.empty()) visit(*parts->items[0], name);
      }
    }
    if (!call.callee->module.starts_with("torch.") || !function.starts_with("_rebuild")) return;
    if (function.starts_with("_rebuild_parameter")) return visit(item(call.arguments, 0, Kind::call), name);
    if (function == "_rebuild_from_type_v2") {  // a tensor with attributes: (function, type, arguments, ...)
      return visit({.kind = Kind::call,
                    .callee = &item(call.arguments, 0, Kind::name),
                    .arguments = &item(call.arguments, 2, Kind::sequence)},
                   name);
    }
    if (function != "_rebuild_tensor_v2" && function != "_rebuild_tensor") unsupported(path(), function);
    keep(name, tensor_from(call.arguments));
  }

  // The arguments are (storage, offset, shape, strides, ...). The storage is ("storage", its type, its key,
  // its device, its size, and before PyTorch 0.4 perhaps the part of it that is meant).
  StoredTensor tensor_from(const PickleValue* arguments) const {
    const PickleValue* about = item(arguments, 0, Kind::reference).arguments;
    const StoredType type = type_named(item(about, 1, Kind::name).text);
    const std::string_view key = item(about, 2, Kind::text).text;
    const auto found = outside_.storages.find(key);
    if (found == outside_.storages.end()) {
      fail<InputError>("{} is damaged: its storage {} is missing", path(), shown(key));
    }
    Storage storage = found->second;
    if (const PickleValue* part = about->at(5, Kind::sequence)) {
      storage =
          part_of(storage, type, item(part, 1, Kind::integer).integer, item(part, 2, Kind::integer).integer);
    }
    return tensor_in(storage, type,
                     {item(arguments, 1, Kind::integer).integer, integers(item(arguments, 2, Kind::sequence)),
                      integers(item(arguments, 3, Kind::sequence))});
  }

  std::vector<int64_t> integers(const PickleValue& sequence) const {
    std::vector<int64_t> numbers(sequence.items.size());
    for (size_t index = 0; index < numbers.size(); ++index) {
      numbers[index] = item(&sequence, index, Kind::integer).integer;
    }
    return numbers;
  }

  void keep(const std::string& name, const StoredTensor& tensor) {
    spend(sizeof(StoredTensor) + sizeof(View) + path().size());
    file_.tensors[name] = tensor;
  }

  void spend(size_t effort) {
    budget_ -= static_cast<int64_t>(effort) + 16;
    if (budget_ < 0 || ancestors_.size() > kDeepestNesting) {
      fail<InputError>("{} nests too many values, or too deeply, to be a file of weights", path());
    }
  }

  const Outside& outside_;
  TensorFile file_;
  std::vector<const PickleValue*> ancestors_;
  int64_t budget_ = kWalkBudget;
};

}  // namespace

void Inspector::require(bool valid) const {
  if (!valid) fail<InputError>("{} is damaged: it describes an impossible tensor", path_);
}

const PickleValue& Inspector::item(const PickleValue* sequence, size_t index, Kind kind) const {
  require(sequence != nullptr && sequence->at(index, kind) != nullptr);
  return *sequence->items[index];
}

StoredType Inspector::type_named(std::string_view name) const {
  const auto* known = std::ranges::find(kStorageNames, name);
  if (known == std::end(kStorageNames)) unsupported(path_, name);
  return static_cast<StoredType>(known - std::begin(kStorageNames));
}

Storage Inspector::part_of(const Storage& whole, StoredType type, int64_t first, int64_t count) const {
  const StoredTensor part = tensor_in(whole, type, {first, {count}, {1}});
  return {count * size_of(type), part.read};
}

StoredTensor Inspector::tensor_in(const Storage& storage, StoredType type, const View& view) const {
  const size_t element = size_of(type);
  const std::optional<int64_t> bytes = byte_count(element, view.shape);
  require(bytes && view.shape.size() <= kMostDimensions &&
          static_cast<uint64_t>(*bytes) <= std::max(storage.size, kLargestRepeatedView) &&
          fits(view, storage.size / element));
  return {type, view.shape, [=, path = path_] { return read_view(path, storage, view, element, *bytes); }};
}

TensorFile collect_tensors(const std::string& path, const PickleValue& root, const Outside& outside) {
  return Collector(path, outside).collect(root);
}

}  // namespace ringlet::torch_save
