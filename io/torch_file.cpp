// The file holds a pickle, whose tensors are strided views of storages, and the storages' bytes. They are
// members of a zip archive, or before PyTorch 1.6, lie one after another.
#include <ringlet/io/torch_file.hpp>

#include <algorithm>

#include <ringlet/io/pickle.hpp>
#include <ringlet/io/zip_archive.hpp>

namespace ringlet {
namespace {

using Kind = PickleValue::Kind;
using Bytes = std::vector<std::byte>;

constexpr uint64_t kLongestPickle = 64 << 20;
// Values may share their parts, so a short pickle can describe a vast tree. These bound the walk through it.
constexpr size_t kDeepestNesting = 64;
constexpr int64_t kWalkBudget = 64 << 20;  // in values passed and bytes kept
constexpr size_t kMostDimensions = 16;
// A view that repeats elements may be larger than its storage, up to this many bytes.
constexpr int64_t kLargestRepeatedView = 64 << 20;

constexpr std::string_view kOldSignature = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
// In the order of StoredType.
constexpr std::string_view kStorageNames[] = {
    "DoubleStorage", "FloatStorage", "HalfStorage", "BFloat16Storage", "LongStorage",
    "IntStorage",    "ShortStorage", "CharStorage", "ByteStorage",     "BoolStorage"};

struct Storage {
  uint64_t size;
  std::function<Bytes()> read;
};
using Storages = std::map<std::string, Storage, std::less<>>;

// In elements.
struct View {
  int64_t offset;
  std::vector<int64_t> shape, strides;

  // Whether it stays within a storage of `count` elements.
  bool fits(int64_t count) const {
    if (offset < 0 || shape.size() != strides.size()) return false;
    if (std::ranges::find(shape, 0) != shape.end()) return true;
    int64_t last = offset, reach = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (strides[axis] < 0 || __builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
          __builtin_add_overflow(last, reach, &last)) {
        return false;
      }
    }
    return last < count;
  }

  bool is_dense() const {
    int64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
      if (shape[axis] != 1 && strides[axis] != stride) return false;
    }
    return true;
  }

  // Appends the elements from `axis` on, in row-major order.
  void gather(const std::byte* from, size_t element, size_t axis, Bytes& to) const {
    if (axis == shape.size()) {
      to.insert(to.end(), from, from + element);
      return;
    }
    for (int64_t index = 0; index < shape[axis]; ++index) {
      gather(from + index * strides[axis] * element, element, axis + 1, to);
    }
  }
};

Bytes read_view(const Storage& storage, const View& view, size_t element, size_t bytes) {
  if (bytes == 0) return {};
  Bytes stored = storage.read(), gathered;
  const std::byte* first = stored.data() + view.offset * element;
  if (view.is_dense()) return bytes == stored.size() ? std::move(stored) : Bytes(first, first + bytes);
  gathered.reserve(bytes);
  view.gather(first, element, 0, gathered);
  return gathered;
}

// Takes the pickle's values apart, and refuses what torch.save would not have written.
class Inspector {
 public:
  explicit Inspector(std::string path) : path_(std::move(path)) {}
  const std::string& path() const { return path_; }

  void require(bool valid) const {
    if (!valid) fail<InputError>("{} is damaged: it describes an impossible tensor", path_);
  }

  const PickleValue& item(const PickleValue* sequence, size_t index, Kind kind) const {
    require(sequence != nullptr && index < sequence->items.size() && sequence->items[index]->kind == kind);
    return *sequence->items[index];
  }

  std::vector<int64_t> integers(const PickleValue& sequence) const {
    require(sequence.items.size() <= kMostDimensions);
    std::vector<int64_t> numbers(sequence.items.size());
    for (size_t index = 0; index < numbers.size(); ++index) {
      numbers[index] = item(&sequence, index, Kind::integer).integer;
    }
    return numbers;
  }

  // A reference to a storage is ("storage", its type, its key, ...).
  std::string_view key_of(const PickleValue& storage) const {
    return item(storage.arguments, 2, Kind::text).text;
  }
  StoredType type_of(const PickleValue& storage) const {
    const std::string_view name = item(storage.arguments, 1, Kind::name).text;
    const auto* known = std::ranges::find(kStorageNames, name);
    if (known == std::end(kStorageNames)) unsupported(name);
    return static_cast<StoredType>(known - std::begin(kStorageNames));
  }

  [[noreturn]] void unsupported(std::string_view name) const {
    fail<InputError>("{} holds a kind of tensor that is not supported ({})", path_, shown(name));
  }

 private:
  std::string path_;
};

// Finds the tensors in nested dictionaries, lists and objects, and names each by its path, joined with dots.
class Collector : Inspector {
 public:
  Collector(const std::string& path, Storages storages)
      : Inspector(path), storages_(std::move(storages)), file_{path} {}

  TensorFile collect(const PickleValue& root) && {
    visit(root, "");
    return std::move(file_);
  }

 private:
  void visit(const PickleValue& value, const std::string& name) {
    if (std::ranges::find(ancestors_, &value) != ancestors_.end()) return;
    spend(name.size() + value.items.size());
    ancestors_.push_back(&value);
    if (value.kind == Kind::call) visit_call(value, name);
    if (value.attributes != nullptr) visit(*value.attributes, name);
    const size_t step = value.has_keys ? 2 : 1;
    for (size_t index = 0; index < value.items.size(); index += step) {
      const PickleValue& first = *value.items[index];
      visit_member(value.has_keys ? first : PickleValue{Kind::integer, static_cast<int64_t>(index)},
                   *value.items[index + step - 1], name);
    }
    ancestors_.pop_back();
  }

  void visit_member(const PickleValue& key, const PickleValue& value, const std::string& name) {
    if (value.kind != Kind::call && value.items.empty()) return;
    // A pickled nn.Module keeps its parts in these three, which its state_dict leaves out of the names.
    if (key.text == "_modules" || key.text == "_parameters" || key.text == "_buffers") {
      return visit(value, name);
    }
    const std::string part = key.kind == Kind::text ? std::string(key.text) : std::to_string(key.integer);
    visit(value, name.empty() ? part : name + "." + part);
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
    if (!call.callee->module.starts_with("torch.") || !function.starts_with("_rebuild")) return;
    if (function.starts_with("_rebuild_parameter")) return visit(item(call.arguments, 0, Kind::call), name);
    if (function == "_rebuild_from_type_v2") {  // a tensor with attributes: (function, type, arguments, ...)
      return visit({.kind = Kind::call,
                    .callee = &item(call.arguments, 0, Kind::name),
                    .arguments = &item(call.arguments, 2, Kind::sequence)},
                   name);
    }
    if (function != "_rebuild_tensor_v2" && function != "_rebuild_tensor") unsupported(function);
    spend(sizeof(StoredTensor) + sizeof(View));
    file_.tensors[name] = tensor_from(call.arguments);
  }

  // The arguments are (storage, offset, shape, strides, ...).
  StoredTensor tensor_from(const PickleValue* arguments) const {
    const PickleValue& reference = item(arguments, 0, Kind::reference);
    const StoredType type = type_of(reference);
    const auto found = storages_.find(key_of(reference));
    if (found == storages_.end()) {
      fail<InputError>("{} is damaged: its storage {} is missing", path(), shown(key_of(reference)));
    }
    const Storage& storage = found->second;
    const View view{item(arguments, 1, Kind::integer).integer, integers(item(arguments, 2, Kind::sequence)),
                    integers(item(arguments, 3, Kind::sequence))};
    const auto stored_bytes = static_cast<int64_t>(storage.size),
               element = static_cast<int64_t>(size_of(type));
    const std::optional<int64_t> bytes = byte_count(type, view.shape);
    require(bytes && *bytes <= std::max(stored_bytes, kLargestRepeatedView) &&
            view.fits(stored_bytes / element));
    return {type, view.shape, [=] { return read_view(storage, view, element, *bytes); }};
  }

  void spend(size_t effort) {
    budget_ -= static_cast<int64_t>(effort) + 16;
    if (budget_ < 0 || ancestors_.size() > kDeepestNesting) {
      fail<InputError>("{} nests too many values, or too deeply, to be a file of weights", path());
    }
  }

  Storages storages_;
  TensorFile file_;
  std::vector<const PickleValue*> ancestors_;
  int64_t budget_ = kWalkBudget;
};

TensorFile read_zip_format(const SharedFile& file) {
  const std::string& path = file->path();
  const std::map<std::string, ZipMember> members = list_zip(*file);
  // All members lie in one folder, which is named as the file once was.
  const auto description = std::ranges::find_if(members, [](const auto& member) {
    return member.first.ends_with("/data.pkl") && std::ranges::count(member.first, '/') == 1;
  });
  if (description == members.end()) {
    fail<InputError>("{} is a zip archive, but not one from torch.save: it has no data.pkl", path);
  }
  if (description->second.size > kLongestPickle) {
    fail<InputError>("{} holds over {} MiB that are not tensors", path, kLongestPickle >> 20);
  }
  const std::string folder = description->first.substr(0, description->first.find('/'));
  const std::string storage_folder = folder + "/data/", byte_order = folder + "/byteorder";

  Storages storages;
  for (const auto& [name, member] : members) {
    const auto read = [file, member = member] { return read_zip_member(*file, member); };
    if (name.starts_with(storage_folder)) storages[name.substr(storage_folder.size())] = {member.size, read};
    if (name == byte_order && as_text(read()) != "little") {
      fail<InputError>("{} was saved on a big-endian machine, which is not supported", path);
    }
  }
  const Bytes bytes = read_zip_member(*file, description->second);
  ByteCursor input(as_text(bytes), path);
  return Collector(path, std::move(storages)).collect(Pickle(input).root());
}

// Five pickles: a signature, a version, the machine, the content and the storages' keys. Then each storage,
// as its count of elements and its bytes.
TensorFile read_old_format(const SharedFile& file) {
  const std::string head = file->head(kLongestPickle);
  ByteCursor input(head, file->path());
  for (int index = 0; index < 3; ++index) const Pickle skipped(input);
  const Pickle content(input), keys(input);

  const Inspector inspector(file->path());
  std::map<std::string_view, StoredType> types;
  for (const PickleValue& value : content.values()) {
    // A class of a pickled nn.Module is a reference too.
    if (value.kind == Kind::reference && inspector.item(value.arguments, 0, Kind::text).text == "storage") {
      types[inspector.key_of(value)] = inspector.type_of(value);
    }
  }
  Storages storages;
  uint64_t offset = head.size() - input.rest().size();
  for (const PickleValue* key : keys.root().items) {
    inspector.require(types.contains(key->text));
    int64_t count[1];
    file->read(offset, std::as_writable_bytes(std::span(count)));
    offset += sizeof count;
    const auto size = static_cast<uint64_t>(byte_count(types[key->text], count).value_or(-1));
    if (size > file->size() - offset) fail<InputError>("{} is cut short: a storage is missing", file->path());
    storages[std::string(key->text)] = {size, [=] { return read_bytes(*file, offset, size); }};
    offset += size;
  }
  return Collector(file->path(), std::move(storages)).collect(content.root());
}

}  // namespace

bool is_torch_file(std::string_view head) {
  return head.starts_with("PK\3\4") || head.substr(0, 32).find(kOldSignature) != std::string::npos;
}

TensorFile read_torch_file(const SharedFile& file) {
  return file->head(2) == "PK" ? read_zip_format(file) : read_old_format(file);
}

}  // namespace ringlet
