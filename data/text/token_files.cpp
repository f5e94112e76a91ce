#include <ringlet/data/text/token_files.hpp>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>

namespace ringlet {
namespace {

// llm.c's header is 256 numbers of 32 bits: one of these, a version, and the count of tokens.
constexpr uint32_t kMagicOf16Bits = 20240520, kMagicOf32Bits = 20240801;
constexpr uint64_t kHeaderBytes = 1024;

uint32_t number_at(std::string_view bytes, size_t index, size_t width) {
  uint32_t number = 0;
  if ((index + 1) * width <= bytes.size()) std::memcpy(&number, bytes.data() + index * width, width);
  return number;
}

bool has_header(std::string_view head) {
  return number_at(head, 0, 4) == kMagicOf16Bits || number_at(head, 0, 4) == kMagicOf32Bits;
}

struct Layout {
  uint64_t start;
  size_t width;
};

Layout layout_of(const InputFile& file) {
  const std::string head = file.head(4 * kHeaderBytes);
  if (has_header(head)) {
    const size_t width = number_at(head, 0, 4) == kMagicOf16Bits ? 2 : 4;
    const uint32_t version = number_at(head, 1, 4), count = number_at(head, 2, 4);
    if (version != (width == 2 ? 1 : 7)) {
      fail<InputError>("{} is an llm.c token file of the unknown version {}", file.path(), version);
    }
    if (file.size() != kHeaderBytes + count * width) {
      fail<InputError>("{} is cut short or damaged: its header promises {} tokens, but it has {} bytes",
                       file.path(), count, file.size());
    }
    return {kHeaderBytes, width};
  }
  if (file.size() % 2 != 0) {
    fail<InputError>("{} is cut short, or is no file of tokens: it has an odd number of bytes", file.path());
  }
  // No vocabulary has 2¹⁹ tokens, and no text has one of the first eight as every other token.
  bool is_wide = file.size() % 4 == 0;
  for (size_t index = 0; index < head.size() / 4; ++index) is_wide &= number_at(head, index, 4) < 1U << 19;
  return {0, is_wide ? 4U : 2U};
}

}  // namespace

bool is_token_file(const std::string& path) {
  const std::string head = InputFile(path).head(kHeaderBytes);
  return has_header(head) || (path.ends_with(".bin") && describe_content(head).starts_with("binary data"));
}

std::vector<std::string> read_token_file(const std::string& path, int64_t vocabulary_size,
                                         const std::function<void(std::span<const int32_t>, double)>& take) {
  constexpr uint64_t kBytesAtOnce = 1 << 20;
  const InputFile file(path);
  const auto [start, width] = layout_of(file);
  std::string bytes;
  std::vector<int32_t> ids;
  for (uint64_t offset = start; offset < file.size(); offset += bytes.size()) {
    bytes.resize(std::min(kBytesAtOnce, file.size() - offset));
    file.read(offset, std::as_writable_bytes(std::span(bytes)));
    ids.resize(bytes.size() / width);
    for (size_t index = 0; index < ids.size(); ++index) {
      const uint32_t id = number_at(bytes, index, width);
      if (id >= vocabulary_size) {
        fail<InputError>(
            "{}: token {} has the id {}, but the model has {} tokens; it needs the tokenizer "
            "that made this file",
            path, (offset - start) / width + index + 1, id, vocabulary_size);
      }
      ids[index] = static_cast<int32_t>(id);
    }
    take(ids, static_cast<double>(offset) / static_cast<double>(file.size()));
  }
  if (!std::filesystem::exists(std::filesystem::path(path).replace_filename("meta.pkl"))) return {};
  return {
      "its ids are of the alphabet in meta.pkl, which is not read, so the tokenizer will misspell them; "
      "for a model that writes text, train on the text itself with --tokenizer bytes"};
}

}  // namespace ringlet
