#include <ringlet/data/bytes.hpp>

#include <libdeflate.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>

namespace ringlet {
namespace {

constexpr std::string_view kGzipSignature = "\x1f\x8b";
constexpr size_t kHighestDeflateRatio = 1032;

size_t size_limit() { return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 2; }

[[noreturn]] void fail_as_too_large(const std::string& path) {
  fail<InputError>("{} holds more than {} MiB, which is half of this machine's memory", path,
                   size_limit() >> 20);
}

// Gzip data ends with its unpacked size. That is a hint only: the file may be cut, or be several joined.
size_t stated_size(const Bytes& packed) {
  uint32_t size = 0;
  if (packed.size >= sizeof(size)) {
    std::memcpy(&size, packed.data() + packed.size - sizeof(size), sizeof(size));
  }
  return std::min<size_t>(size, packed.size * kHighestDeflateRatio);
}

Bytes gunzip(const Bytes& packed, const std::string& path) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  for (size_t room = stated_size(packed);; room = 2 * room + packed.size) {
    Bytes content(std::min(room, size_limit()));
    size_t read = 0, written = 0;
    libdeflate_result result = LIBDEFLATE_SUCCESS;
    while (result == LIBDEFLATE_SUCCESS && packed.text().substr(read).starts_with(kGzipSignature)) {
      size_t member_read = 0, member_written = 0;
      result = libdeflate_gzip_decompress_ex(decompressor.get(), packed.data() + read, packed.size - read,
                                             content.data() + written, content.size - written, &member_read,
                                             &member_written);
      read += member_read;
      written += member_written;
    }
    if (result == LIBDEFLATE_SUCCESS) {
      content.size = written;
      return content;
    }
    if (result != LIBDEFLATE_INSUFFICIENT_SPACE) {
      fail<InputError>("{} is gzip data that is cut short or damaged", path);
    }
    if (room >= size_limit()) fail_as_too_large(path);
  }
}

}  // namespace

Bytes::Bytes(size_t count) : size(count) {
  const size_t mapped = std::max<size_t>(count, 1);
  void* pages = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) fail<OutOfMemory>("no memory for {} MiB of data", count >> 20);
  // Huge pages spare the page faults of filling it, and the address misses of reading it in shuffled order.
  madvise(pages, mapped, MADV_HUGEPAGE);
  memory.reset(static_cast<uint8_t*>(pages), [mapped](uint8_t* start) { munmap(start, mapped); });
}

Bytes read_content(const std::string& path) {
  const InputFile file(path);
  if (file.size() > size_limit()) fail_as_too_large(path);
  Bytes content(file.size());
  file.read(0, std::as_writable_bytes(std::span(content.data(), content.size)));
  // A server that compresses what it sends can leave a .gz file packed twice.
  for (int layer = 0; layer < 2 && content.text().starts_with(kGzipSignature); ++layer) {
    content = gunzip(content, path);
  }
  return content;
}

uint32_t checksum(const void* bytes, size_t count, uint32_t so_far) {
  return count == 0 ? so_far : libdeflate_crc32(so_far, bytes, count);
}

}  // namespace ringlet
