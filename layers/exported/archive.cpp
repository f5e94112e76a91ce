#include <ringlet/layers/exported/archive.hpp>

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/io/torch_tensors.hpp>

namespace ringlet::exported {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kLargestJson = 256 << 20;
constexpr double kMemoryPerJsonByte = 40;  // at worst, for a text of nothing but brackets
constexpr const char* kExportAgain = "export the model again with PyTorch 2.10";

std::string text_of(const ZipArchive& zip, const std::string& member) {
  if (zip.members().contains(member) && zip.members().at(member) > kLargestJson) {
    fail<InputError>("{} unpacks to {}, and the limit is {}", shown(member),
                     size_text(static_cast<double>(zip.members().at(member))), size_text(kLargestJson));
  }
  const std::vector<std::byte> bytes = zip.read(member);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class Read>
auto naming_damage(const std::string& member, const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    constexpr size_t kLongest = 200;
    const std::string_view cause = error.what();
    fail<InputError>("{} is damaged: {}", shown(member),
                     printable(cause.substr(cause.find(' ') + 1, kLongest)));
  }
}

torch_save::View view_of(const Json& meta) {
  torch_save::View view{meta.at("storage_offset").at("as_int").get<int64_t>()};
  for (const Json& size : meta.at("sizes")) view.shape.push_back(size.at("as_int").get<int64_t>());
  for (const Json& stride : meta.at("strides")) view.strides.push_back(stride.at("as_int").get<int64_t>());
  return view;
}

// Tensors that share all of their elements are tied. Any other sharing would be lost in training.
class Overlaps {
 public:
  // Returns what names the tensor's memory.
  std::string add(const std::string& name, const std::string& member, const torch_save::View& view) {
    if (std::ranges::count(view.shape, 0) > 0) return name;
    Stretch own{name, fmt::format("{} {} {} {}", member, view.offset, view.shape, view.strides), view.offset,
                view.offset};
    for (size_t dim = 0; dim < view.shape.size(); ++dim)
      own.last += (view.shape[dim] - 1) * view.strides[dim];
    for (const Stretch& other : stretches_[member]) {
      if (other.memory == own.memory || other.last < own.first || own.last < other.first) continue;
      fail<InputError>("{} and {} share only part of their memory; clone one of them before exporting",
                       shown(other.name), shown(name));
    }
    return stretches_[member].emplace_back(own).memory;
  }

 private:
  struct Stretch {
    std::string name, memory;
    int64_t first, last;
  };
  std::map<std::string, std::vector<Stretch>> stretches_;
};

StoredTensor tensor_in(const ZipArchive& zip, const std::string& member, const std::string& name,
                       StoredType type, const torch_save::View& view) {
  if (!zip.members().contains(member)) fail<InputError>("{} of {} is missing", shown(member), shown(name));
  if (view.shape.size() > kMaxRank) fail<InputError>("{} has over {} dimensions", shown(name), kMaxRank);
  const torch_save::Storage storage{zip.members().at(member), [zip, member] { return zip.read(member); }};
  try {
    StoredTensor stored = torch_save::Inspector(zip.path()).tensor_in(storage, type, view);
    stored.origin = shown(name);
    return stored;
  } catch (const InputError&) {
    fail<InputError>("{} of shape {} does not fit the {} bytes of {}", shown(name), view.shape, storage.size,
                     shown(member));
  }
}

}  // namespace

StoredType stored_type(int64_t code) {
  using enum StoredType;
  static const std::map<int64_t, StoredType> kTypes = {{1, u8},       {2, i8},   {3, i16}, {4, i32},
                                                       {5, i64},      {6, f16},  {7, f32}, {8, f64},
                                                       {12, boolean}, {13, bf16}};
  if (!kTypes.contains(code))
    fail<InputError>("PyTorch's dtype number {} is not supported: only floats, integers and masks are", code);
  return kTypes.at(code);
}

DType nearest_dtype(StoredType type) {
  using enum StoredType;
  if (type == i64) return DType::i64;
  if (type == u8 || type == boolean) return DType::u8;
  return type == i32 || type == i16 || type == i8 ? DType::i32 : DType::f32;
}

Archive::Archive(const std::string& path) : zip_(path) {
  for (const auto& [member, size] : zip_.members()) {
    const size_t start = member.find('/') + 1;
    const std::string name = member.substr(start);
    if (name == "archive_format") folder_ = member.substr(0, start);
    if (name == "serialized_exported_program.json")
      fail<InputError>("it is in an older format; {}", kExportAgain);
  }
  if (!zip_.members().contains(folder_ + "archive_format") ||
      text_of(zip_, folder_ + "archive_format") != "pt2") {
    fail<InputError>("it is a zip archive, but not one from torch.export.save");
  }
  if (const std::string order = text_of(zip_, folder_ + "byteorder"); order != "little")
    fail<InputError>("its byte order is {}, not little", shown(order));
}

std::vector<std::string> Archive::programs() const {
  const std::string start = folder_ + "models/", end = ".json";
  std::vector<std::string> names;
  for (const auto& [member, size] : zip_.members()) {
    if (member.starts_with(start) && member.ends_with(end))
      names.push_back(member.substr(start.size(), member.size() - start.size() - end.size()));
  }
  return names;
}

Json Archive::parse(const std::string& member) const {
  const std::string text = text_of(zip_, member);
  require_memory(static_cast<double>(text.size()) * kMemoryPerJsonByte, shown(member));
  // With this type the parser is this file's own, and not another's that was built unoptimized.
  const auto* first = reinterpret_cast<const signed char*>(text.data());
  return Json::parse(first, first + text.size());
}

Graph Archive::graph(const std::string& program) const {
  constexpr int kSchema = 8;
  const std::string member = folder_ + "models/" + program + ".json";
  return naming_damage(member, [&] {
    const Json content = parse(member);
    if (const auto schema = content.at("schema_version").at("major").get<int64_t>(); schema != kSchema)
      fail<InputError>("its schema version is {}, and Ringlet reads {}; {}", schema, kSchema, kExportAgain);
    return read_graph(content);
  });
}

SavedTensors Archive::tensors(const std::string& program, const std::string& kind) const {
  const std::string folder = fmt::format("{}data/{}/", folder_, kind);
  const std::string index = fmt::format("{}{}_{}_config.json", folder, program, kind);
  if (zip_.members().contains(folder + program + ".pt"))
    fail<InputError>("its {} are pickled, as older versions saved them; {}", kind, kExportAgain);
  return naming_damage(index, [&] {
    const Json content = parse(index);
    SavedTensors tensors;
    Overlaps overlaps;
    double bytes = 0;
    for (const auto& [name, entry] : content.at("config").items()) {
      if (entry.at("use_pickle").get<bool>())
        fail<InputError>("{} is a pickled object, not a plain tensor, and no pickle is run", shown(name));
      const Json& meta = entry.at("tensor_meta");
      const std::string member = folder + entry.at("path_name").get<std::string>();
      const torch_save::View view = view_of(meta);
      const StoredTensor stored = tensor_in(zip_, member, name, stored_type(meta.at("dtype")), view);
      tensors[name] = {stored, entry.at("is_param"), meta.at("requires_grad"),
                       kind == "weights" ? overlaps.add(name, member, view) : name};
      bytes += static_cast<double>(
          byte_count(size_of(nearest_dtype(stored.type)), view.shape).value_or(INT64_MAX));
    }
    require_memory(bytes, "the whole of its " + kind);
    return tensors;
  });
}

}  // namespace ringlet::exported
