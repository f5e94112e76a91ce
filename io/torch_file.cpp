// The pickle and the storages are members of a zip archive. Before PyTorch 1.6 they lie one after another,
// and in the oldest files they are members of a tar archive.
#include <ringlet/io/torch_file.hpp>

#include <algorithm>
#include <charconv>
#include <numeric>

#include <ringlet/io/torch_tensors.hpp>
#include <ringlet/io/zip_archive.hpp>

namespace ringlet {
namespace {

using Kind = PickleValue::Kind;
using Bytes = std::vector<std::byte>;
using torch_save::Inspector;
using torch_save::Outside;
using torch_save::Storage;

constexpr uint64_t kLongestPickle = 64 << 20;
constexpr std::string_view kOldSignature = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

TensorFile read_zip_form(const std::string& path) {
  const ZipArchive archive(path);
  // All members lie in one folder, which is named as the file once was.
  const auto description = std::ranges::find_if(archive.members(), [](const auto& member) {
    return member.first.ends_with("/data.pkl") && std::ranges::count(member.first, '/') == 1;
  });
  if (description == archive.members().end()) {
    fail<InputError>("{} is a zip archive, but not one from torch.save: it has no data.pkl", path);
  }
  if (description->second > kLongestPickle) {
    fail<InputError>("{} holds over {} MiB that are not tensors", path, kLongestPickle >> 20);
  }
  const std::string folder = description->first.substr(0, description->first.find('/'));
  const std::string storage_folder = folder + "/data/", byte_order = folder + "/byteorder";

  Outside outside;
  for (const auto& [name, size] : archive.members()) {
    const auto read = [archive, name = name] { return archive.read(name); };
    if (name.starts_with(storage_folder)) outside.storages[name.substr(storage_folder.size())] = {size, read};
    if (name == byte_order && (size > 6 || as_text(read()) != "little")) {
      fail<InputError>("{} was saved on a big-endian machine, which is not supported", path);
    }
  }
  const Bytes bytes = archive.read(description->first);
  ByteCursor input(as_text(bytes), path);
  return torch_save::collect_tensors(path, Pickle(input).root(), outside);
}

// The part of a file that is still to be read.
struct Extent {
  uint64_t offset, end;
};

// A count of elements and their bytes.
Storage take_storage(const SharedFile& file, Extent& rest, StoredType type) {
  int64_t count[1];
  file->read(rest.offset, std::as_writable_bytes(std::span(count)));
  const uint64_t start = rest.offset + sizeof count;
  const auto size = static_cast<uint64_t>(byte_count(size_of(type), count).value_or(-1));
  if (start > rest.end || size > rest.end - start) {
    fail<InputError>("{} is cut short: a storage is missing", file->path());
  }
  rest.offset = start + size;
  return {size, [=] { return read_bytes(*file, start, size); }};
}

// Five pickles: a signature, a version, the machine, the content and the storages' keys. Then the storages.
TensorFile read_plain_form(const SharedFile& file) {
  const std::string head = file->head(kLongestPickle);
  ByteCursor input(head, file->path());
  for (int index = 0; index < 3; ++index) const Pickle skipped(input);
  const Pickle content(input), keys(input);

  const Inspector inspector(file->path());
  std::map<std::string_view, StoredType> types;
  for (const PickleValue& value : content.values()) {
    // A class of a pickled nn.Module is a reference too.
    if (value.kind == Kind::reference && inspector.item(value.arguments, 0, Kind::text).text == "storage") {
      types[inspector.item(value.arguments, 2, Kind::text).text] =
          inspector.type_named(inspector.item(value.arguments, 1, Kind::name).text);
    }
  }
  Outside outside;
  Extent rest{head.size() - input.rest().size(), file->size()};
  for (const PickleValue* key : keys.root().items) {
    inspector.require(types.contains(key->text));
    outside.storages[std::string(key->text)] = take_storage(file, rest, types[key->text]);
  }
  return torch_save::collect_tensors(file->path(), content.root(), outside);
}

// ---- The tar form

constexpr uint64_t kTarBlock = 512;

bool is_tar(std::string_view head) {
  return head.size() >= kTarBlock && head.substr(257).starts_with("ustar");
}

uint64_t octal(std::string_view field) {
  uint64_t number = 0;
  field.remove_prefix(std::min(field.find_first_not_of(' '), field.size()));
  std::from_chars(field.data(), field.data() + field.size(), number, 8);
  return number;
}

// A member is a block with its name and size, then its content in whole blocks.
std::map<std::string, Extent> list_tar(const InputFile& file) {
  std::map<std::string, Extent> members;
  for (uint64_t offset = 0;;) {
    std::string header(as_text(read_bytes(file, offset, kTarBlock)));
    if (header[0] == '\0') return members;
    const uint64_t checksum = octal(header.substr(148, 8)), size = octal(header.substr(124, 12));
    header.replace(148, 8, 8, ' ');
    if (checksum != std::accumulate(header.begin(), header.end(), 0U,
                                    [](unsigned sum, uint8_t byte) { return sum + byte; })) {
      fail<InputError>("{} is a damaged tar archive: a header does not match its checksum", file.path());
    }
    offset += kTarBlock;
    members[header.substr(0, header.find('\0'))] = {offset, offset + size};
    offset += (size + kTarBlock - 1) / kTarBlock * kTarBlock;
  }
}

// Passes the pickle at the start of `rest` to `use`. It has at most `most` bytes.
template <class Use>
void take_pickle(const InputFile& file, Extent& rest, uint64_t most, const Use& use) {
  const Bytes bytes = read_bytes(file, rest.offset, std::min(most, rest.end - rest.offset));
  ByteCursor input(as_text(bytes), file.path());
  const Pickle pickle(input);
  rest.offset += bytes.size() - input.rest().size();
  use(pickle.root());
}

struct TypedStorage {
  Storage storage;
  StoredType type;
};

// A count; for each storage (key, device, type) and the storage; and a list of (key, key of the whole,
// offset, size) for storages that are parts of others.
std::map<int64_t, TypedStorage> read_tar_storages(const SharedFile& file, Extent rest) {
  constexpr uint64_t kLongestRecord = 512;
  const Inspector inspector(file->path());
  const auto number = [&](const PickleValue* record, size_t index) {
    return inspector.item(record, index, Kind::integer).integer;
  };
  std::map<int64_t, TypedStorage> wholes, parts;
  int64_t count = 0;
  take_pickle(*file, rest, kLongestRecord, [&](const PickleValue& value) { count = value.integer; });
  for (; count > 0; --count) {
    take_pickle(*file, rest, kLongestRecord, [&](const PickleValue& record) {
      const StoredType type = inspector.type_named(inspector.item(&record, 2, Kind::name).text);
      wholes[number(&record, 0)] = {take_storage(file, rest, type), type};
    });
  }
  take_pickle(*file, rest, kLongestPickle, [&](const PickleValue& list) {
    for (const PickleValue* record : list.items) {
      inspector.require(wholes.contains(number(record, 1)));
      const auto& [whole, type] = wholes[number(record, 1)];
      parts[number(record, 0)] = {inspector.part_of(whole, type, number(record, 2), number(record, 3)), type};
    }
  });
  wholes.merge(parts);
  return wholes;
}

// The member `tensors` has a count, and for each tensor (key, its storage's key, type) and its view in
// binary.
TensorFile read_tar_form(const SharedFile& file) {
  const std::string& path = file->path();
  std::map<std::string, Extent> members = list_tar(*file);
  for (const char* name : {"pickle", "storages", "tensors"}) {
    if (members.contains(name)) continue;
    fail<InputError>("{} is a tar archive, but not one from torch.save: it has no member '{}'", path, name);
  }
  const std::map<int64_t, TypedStorage> storages = read_tar_storages(file, members["storages"]);

  const Inspector inspector(path);
  const auto [start, end] = members["tensors"];
  const Bytes bytes = read_bytes(*file, start, std::min(end - start, kLongestPickle));
  ByteCursor input(as_text(bytes), path);
  Outside outside;
  for (int64_t count = Pickle(input).root().integer; count > 0; --count) {
    const Pickle record(input);
    const auto storage = storages.find(inspector.item(&record.root(), 1, Kind::integer).integer);
    inspector.require(storage != storages.end());
    const auto dimensions = static_cast<uint32_t>(input.next<uint64_t>());  // the upper half is arbitrary
    torch_save::View view{};
    for (auto* numbers : {&view.shape, &view.strides}) {
      while (numbers->size() < dimensions) numbers->push_back(input.next<int64_t>());
    }
    view.offset = input.next<int64_t>();
    // There were no scalars yet, so this was an empty tensor.
    if (dimensions == 0 && storage->second.storage.size == 0) view = {0, {0}, {1}};
    outside.tensors[std::to_string(inspector.item(&record.root(), 0, Kind::integer).integer)] =
        inspector.tensor_in(storage->second.storage, storage->second.type, view);
  }
  TensorFile result;
  take_pickle(*file, members["pickle"], kLongestPickle,
              [&](const PickleValue& root) { result = torch_save::collect_tensors(path, root, outside); });
  return result;
}

}  // namespace

bool is_torch_file(std::string_view head) {
  return is_zip(head) || is_tar(head) || head.substr(0, 32).find(kOldSignature) != std::string::npos;
}

TensorFile read_torch_file(const SharedFile& file) {
  const std::string head = file->head(kTarBlock);
  if (is_zip(head)) return read_zip_form(file->path());
  return is_tar(head) && !is_pickle(head) ? read_tar_form(file) : read_plain_form(file);
}

}  // namespace ringlet
