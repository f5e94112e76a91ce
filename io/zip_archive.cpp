// An archive ends with a record that locates its directory, whose entries locate the members.
#include <ringlet/io/zip_archive.hpp>

#include <libdeflate.h>

#include <algorithm>

#include <ringlet/io/byte_cursor.hpp>

namespace ringlet {
namespace {

constexpr uint32_t kSeeZip64 = 0xffffffff;   // in place of a number that needs 64 bits
constexpr uint64_t kBestCompression = 1032;  // that deflate can reach

[[noreturn]] void damaged(const InputFile& file, const std::string& cause) {
  fail<InputError>("{} is a damaged zip archive: {}", file.path(), cause);
}

std::vector<std::byte> read_part(const InputFile& file, uint64_t offset, uint64_t count) {
  if (offset > file.size() || count > file.size() - offset) damaged(file, "a part lies beyond its end");
  return read_bytes(file, offset, count);
}

void expect_signature(ByteCursor& cursor, std::string_view signature) {
  if (cursor.take(signature.size()) != signature) cursor.damaged("a zip record is not where it should be");
}

std::vector<std::byte> read_directory(const InputFile& file) {
  constexpr uint64_t kEndBytes = 22, kLocatorBytes = 20, kZip64EndBytes = 56, kLongestComment = 0xffff;
  const uint64_t searched = std::min(file.size(), kLocatorBytes + kEndBytes + kLongestComment);
  const std::vector<std::byte> tail_bytes = read_part(file, file.size() - searched, searched);
  const std::string_view tail = as_text(tail_bytes);
  const size_t end = tail.rfind("PK\5\6", searched - kEndBytes);
  if (end == std::string::npos) {
    fail<InputError>("{} is cut short: it is a zip archive without its end", file.path());
  }
  if (end < kLocatorBytes || !tail.substr(end - kLocatorBytes).starts_with("PK\6\7")) {
    ByteCursor record(tail.substr(end), file.path());
    record.take(12);  // the signature, disk numbers and counts
    const auto size = record.next<uint32_t>();
    return read_part(file, record.next<uint32_t>(), size);
  }
  ByteCursor locator(tail.substr(end - kLocatorBytes + 8), file.path());
  const std::vector<std::byte> end_bytes = read_part(file, locator.next<uint64_t>(), kZip64EndBytes);
  ByteCursor record(as_text(end_bytes), file.path());
  expect_signature(record, "PK\6\6");
  record.take(36);  // versions, disk numbers and counts
  const auto size = record.next<uint64_t>();
  return read_part(file, record.next<uint64_t>(), size);
}

void apply_zip64_field(ByteCursor extra, ZipMember& member) {
  while (extra.rest().size() >= 4) {
    const bool is_zip64 = extra.next<uint16_t>() == 1;
    ByteCursor field(extra.take(extra.next<uint16_t>()), extra.path());
    if (!is_zip64) continue;
    for (uint64_t* number : {&member.size, &member.packed_size, &member.header_offset}) {
      if (*number == kSeeZip64) *number = field.next<uint64_t>();
    }
  }
}

ZipMember parse_entry(ByteCursor& directory) {
  constexpr uint16_t kEncrypted = 1, kStored = 0, kDeflated = 8;
  expect_signature(directory, "PK\1\2");
  directory.take(4);  // versions
  const auto flags = directory.next<uint16_t>(), method = directory.next<uint16_t>();
  directory.take(4);  // time and date
  ZipMember member{.checksum = directory.next<uint32_t>(), .deflated = method == kDeflated};
  member.packed_size = directory.next<uint32_t>();
  member.size = directory.next<uint32_t>();
  const auto name = directory.next<uint16_t>(), extra = directory.next<uint16_t>(),
             comment = directory.next<uint16_t>();
  directory.take(8);  // disk number and attributes
  member.header_offset = directory.next<uint32_t>();
  member.name = directory.take(name);
  apply_zip64_field({directory.take(extra), directory.path()}, member);
  directory.take(comment);
  if ((flags & kEncrypted) != 0 || (method != kStored && method != kDeflated)) {
    fail<InputError>("{}: {} is encrypted, or compressed by another method than deflate", directory.path(),
                     shown(member.name));
  }
  return member;
}

std::vector<std::byte> inflated(const InputFile& file, const std::vector<std::byte>& packed,
                                const ZipMember& member) {
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decompressor) throw std::bad_alloc();
  std::vector<std::byte> bytes(member.size);
  if (libdeflate_deflate_decompress(decompressor.get(), packed.data(), packed.size(), bytes.data(),
                                    bytes.size(), nullptr) != LIBDEFLATE_SUCCESS) {
    damaged(file, shown(member.name) + " cannot be decompressed");
  }
  return bytes;
}

}  // namespace

std::map<std::string, ZipMember> list_zip(const InputFile& file) {
  const std::vector<std::byte> bytes = read_directory(file);
  std::map<std::string, ZipMember> members;
  for (ByteCursor directory(as_text(bytes), file.path()); !directory.rest().empty();) {
    const ZipMember member = parse_entry(directory);
    const bool possible = member.deflated ? member.size / kBestCompression <= member.packed_size
                                          : member.size == member.packed_size;
    if (!possible || member.packed_size > file.size()) {
      damaged(file, shown(member.name) + " has an impossible size");
    }
    members[member.name] = member;
  }
  return members;
}

std::vector<std::byte> read_zip_member(const InputFile& file, const ZipMember& member) {
  constexpr uint64_t kHeaderBytes = 30;
  const std::vector<std::byte> header_bytes = read_part(file, member.header_offset, kHeaderBytes);
  ByteCursor header(as_text(header_bytes), file.path());
  expect_signature(header, "PK\3\4");
  header.take(22);  // what the directory has said already
  const auto name = header.next<uint16_t>(), extra = header.next<uint16_t>();

  std::vector<std::byte> bytes =
      read_part(file, member.header_offset + kHeaderBytes + name + extra, member.packed_size);
  if (member.deflated && member.size > 0) bytes = inflated(file, bytes, member);
  bytes.resize(member.size);
  // PyTorch can be told to save without checksums, and then writes 0.
  if (member.checksum != 0 && libdeflate_crc32(0, bytes.data(), bytes.size()) != member.checksum) {
    damaged(file, shown(member.name) + " does not match its checksum");
  }
  return bytes;
}

}  // namespace ringlet
