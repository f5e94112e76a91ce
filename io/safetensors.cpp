#include <ringlet/io/safetensors.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/io/checksum.hpp>
#include <ringlet/io/json_text.hpp>

namespace ringlet {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kLongestHeader = 100'000'000;  // the format's own limit
constexpr const char* kMetadataKey = "__metadata__";
// A script that changes weights on purpose often copies the metadata, with a checksum that is then out of
// date. It does not copy this padding at the header's end, so the checksum of weights counts only beside it.
constexpr std::string_view kSeal = "        ";
// In the order of StoredType, and of DType.
constexpr std::string_view kStoredNames[] = {"F64", "F32", "F16", "BF16", "I64",
                                             "I32", "I16", "I8",  "U8",   "BOOL"};
constexpr std::string_view kWrittenNames[] = {"F32", "I32", "U8", "I64"};

// ---- Reading

[[noreturn]] void damaged(const std::string& path, const std::string& cause) {
  fail<InputError>("{} is a damaged safetensors file: {}", path, cause);
}

uint64_t header_length(std::string_view head) {
  uint64_t length = 0;
  std::memcpy(&length, head.data(), kLengthBytes);
  return length;
}

std::optional<std::vector<int64_t>> sizes_in(const Json& entry, const char* key) {
  if (!entry.contains(key) || !entry[key].is_array()) return std::nullopt;
  std::vector<int64_t> sizes;
  for (const Json& size : entry[key]) {
    if (!size.is_number_unsigned() || size.get<int64_t>() < 0) return std::nullopt;
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

Metadata parse_metadata(const std::string& path, const Json& entry) {
  if (!entry.is_object() && !entry.is_null()) damaged(path, "its metadata is not a table");
  Metadata metadata;
  for (const auto& [key, value] : entry.items()) {
    if (!value.is_string()) damaged(path, fmt::format("its metadata {} is not text", shown(key)));
    metadata[key] = value.get<std::string>();
  }
  return metadata;
}

struct Extent {
  uint64_t begin, end;
  auto operator<=>(const Extent&) const = default;
};

std::pair<StoredTensor, Extent> parse_tensor(const std::string& path, const std::string& name,
                                             const Json& entry) {
  const auto shape = sizes_in(entry, "shape"), offsets = sizes_in(entry, "data_offsets");
  if (!shape || !offsets || offsets->size() != 2 || !entry.contains("dtype") || !entry["dtype"].is_string()) {
    damaged(path, fmt::format("{} lacks a valid dtype, shape or data_offsets", shown(name)));
  }
  const auto type_name = entry["dtype"].get<std::string>();
  const auto* known = std::ranges::find(kStoredNames, type_name);
  if (known == std::end(kStoredNames)) {
    fail<InputError>("{}: {} has the element type {}, which is not supported", path, shown(name),
                     shown(type_name));
  }
  const auto type = static_cast<StoredType>(known - std::begin(kStoredNames));
  const int64_t begin = offsets->front(), end = offsets->back();
  if (byte_count(size_of(type), *shape) != end - begin) {
    damaged(path, fmt::format("the shape of {} does not fit its {} bytes", shown(name), end - begin));
  }
  return {{type, *shape}, {static_cast<uint64_t>(begin), static_cast<uint64_t>(end)}};
}

void check_coverage(const std::string& path, std::vector<Extent> extents, uint64_t data_bytes) {
  std::sort(extents.begin(), extents.end());
  uint64_t covered = 0;
  for (const Extent& extent : extents) {
    if (extent.begin != covered) damaged(path, "its tensors overlap or leave a gap");
    covered = extent.end;
  }
  if (covered > data_bytes) {
    fail<InputError>("{} is cut short: {} bytes of its tensors are missing", path, covered - data_bytes);
  }
  if (covered < data_bytes) damaged(path, fmt::format("{} bytes follow its tensors", data_bytes - covered));
}

void verify_checksum(const TensorFile& file, bool sealed) {
  // Two keys tell a checkpoint, since one of them may be what is damaged.
  const Metadata& metadata = file.metadata;
  const bool is_checkpoint =
      metadata.contains("ringlet.checkpoint_format") || metadata.contains("ringlet.step");
  const auto stated = metadata.find(kChecksumKey);
  if (!is_checkpoint && !(sealed && stated != metadata.end())) return;
  if (stated == metadata.end() || stated->second != checksum_of(file)) {
    fail<InputError>("{} is damaged: its content does not match its checksum", file.path);
  }
}

// ---- Writing

std::string header_for(const std::vector<NamedTensor>& tensors, const Metadata& metadata) {
  const auto append = [](std::string& list, const std::string& item) {
    list += (list.empty() ? "" : ",") + item;
  };
  std::string entries, notes;
  for (const auto& [key, value] : metadata) append(notes, json_string(key) + ":" + json_string(value));
  if (!notes.empty()) append(entries, fmt::format(R"("{}":{{{}}})", kMetadataKey, notes));

  std::set<std::string> names = {json_string(kMetadataKey)};
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    if (!names.insert(json_string(name)).second) fail("a file cannot hold a second {}", shown(name));
    append(entries, fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", json_string(name),
                                kWrittenNames[static_cast<int>(tensor.dtype())], tensor.shape().str(), offset,
                                offset + tensor.bytes()));
    offset += tensor.bytes();
  }
  std::string header = fmt::format("{{{}}}{}", entries, kSeal);
  header.resize((header.size() + 7) / 8 * 8, ' ');
  if (header.size() > kLongestHeader) fail("the names and metadata are too long for a safetensors file");
  return header;
}

// As a reader will see it: bytes that are not UTF-8 are replaced.
std::string as_stored(const std::string& text) {
  const char *next = text.data(), *end = next + text.size();
  while (next != end && static_cast<unsigned char>(*next) < 0x80) ++next;
  return next == end ? text : Json::parse(json_string(text)).get<std::string>();
}

}  // namespace

bool is_safetensors(std::string_view head) {
  return head.size() > kLengthBytes && head[kLengthBytes] == '{' && header_length(head) <= kLongestHeader;
}

TensorFile read_safetensors(const SharedFile& file) {
  const std::string& path = file->path();
  const uint64_t data_start = kLengthBytes + header_length(file->head(kLengthBytes));
  if (data_start > file->size()) fail<InputError>("{} is cut short: it ends inside its header", path);
  constexpr double kParsedBytesEach = 40;  // at worst, for a header of nothing but brackets
  require_memory(kParsedBytesEach * static_cast<double>(data_start), "the header of " + path);
  const std::string text = file->head(data_start).substr(kLengthBytes);
  const Json header = Json::parse(text, nullptr, false);
  // The parser takes a zero byte for the end.
  if (!header.is_object() || text.find('\0') != std::string::npos)
    damaged(path, "its header is not valid JSON");

  TensorFile result{path};
  std::vector<Extent> extents;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadataKey) {
      result.metadata = parse_metadata(path, entry);
      continue;
    }
    auto [tensor, extent] = parse_tensor(path, name, entry);
    tensor.read = [file, offset = data_start + extent.begin, count = extent.end - extent.begin] {
      return read_bytes(*file, offset, count);
    };
    result.tensors.emplace(name, std::move(tensor));
    extents.push_back(extent);
  }
  check_coverage(path, std::move(extents), file->size() - data_start);
  verify_checksum(result, text.ends_with(kSeal));
  return result;
}

void write_safetensors(const std::string& path, const std::vector<NamedTensor>& tensors,
                       const Metadata& metadata, const Fetch& fetch) {
  std::vector<NamedTensor> ordered = tensors;
  for (NamedTensor& named : ordered) named.name = as_stored(named.name);
  Metadata notes;
  for (const auto& [key, value] : metadata) notes[as_stored(key)] = as_stored(value);
  notes[kChecksumKey] = checksum_of(notes, ordered, fetch);

  // The widest elements go first, so that every tensor is aligned for a reader that maps the file.
  std::ranges::stable_sort(ordered, std::greater{},
                           [](const NamedTensor& named) { return size_of(named.tensor.dtype()); });
  const std::string header = header_for(ordered, notes);
  const uint64_t length = header.size();

  AtomicFile file(path);
  file.write({reinterpret_cast<const char*>(&length), sizeof length});
  file.write(header);
  for (const NamedTensor& named : ordered) {
    for_each_piece(fetch ? fetch(named) : named.tensor, [&](std::string_view bytes) { file.write(bytes); });
  }
  file.commit();
}

}  // namespace ringlet
