#include <ringlet/data/bytes.hpp>

#include <libdeflate.h>
#include <sys/mman.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/memory_limit.hpp>

namespace ringlet {
namespace {

constexpr std::string_view kGzipSignature = "\x1f\x8b";
constexpr double kHighestDeflateRatio = 1032;
constexpr size_t kStart = 4096;
// A server that compresses what it sends can leave a .gz file packed twice.
constexpr int kMostLayers = 2;

[[noreturn]] void fail_as_damaged(const std::string& path) {
  fail<InputError>("{} is gzip data that is cut short or damaged", path);
}

[[noreturn]] void fail_as_too_long(const std::string& path, double promised) {
  fail<InputError>("{} is too long: it holds more than the {:.0f} bytes that its header promises", path,
                   promised);
}

// libdeflate is twice as fast as zlib, but cannot stop early.
std::string gunzip_start(std::string packed, const std::string& path) {
  std::string start(kStart, 0);
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size()),
                  .next_out = reinterpret_cast<Bytef*>(start.data()),
                  .avail_out = kStart};
  inflateInit2(&stream, 16 + MAX_WBITS);
  int result = Z_OK;
  bool has_whole_member = false;
  while ((result = inflate(&stream, Z_SYNC_FLUSH)) == Z_STREAM_END) {
    has_whole_member = true;
    inflateReset(&stream);
  }
  inflateEnd(&stream);
  start.resize(kStart - stream.avail_out);
  if (!has_whole_member && (result == Z_DATA_ERROR || start.size() < 64)) fail_as_damaged(path);
  return start;
}

struct Start {
  std::string bytes;  // unpacked
  int layers = 0;     // of gzip
};

Start start_of(const InputFile& file) {
  Start start{file.head(kStart)};
  for (; start.layers < kMostLayers && start.bytes.starts_with(kGzipSignature); ++start.layers) {
    start.bytes = gunzip_start(start.bytes, file.path());
  }
  return start;
}

Bytes gunzip(std::string_view packed, double promised, const std::string& path) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  // An inner layer of gzip may be a little longer than what it holds.
  const double room =
      std::min(1.001 * promised + kStart, kHighestDeflateRatio * static_cast<double>(packed.size()));
  require_memory(room, path);
  Bytes content(static_cast<size_t>(room));
  size_t read = 0, written = 0;
  uint32_t sum = 0;
  while (packed.substr(read).starts_with(kGzipSignature)) {
    size_t member_read = 0, member_written = 0;
    const libdeflate_result result = libdeflate_gzip_decompress_ex(
        decompressor.get(), packed.data() + read, packed.size() - read, content.data() + written,
        content.size - written, &member_read, &member_written);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) fail_as_too_long(path, promised);
    if (result != LIBDEFLATE_SUCCESS) fail_as_damaged(path);
    read += member_read;
    written += member_written;
    // A member ends with its CRC-32, which libdeflate has just checked, and its length.
    uint32_t member_sum = 0;
    std::memcpy(&member_sum, packed.data() + read - 8, sizeof member_sum);
    sum = crc32_combine(sum, member_sum, static_cast<z_off_t>(member_written));
  }
  content.packed_checksum = sum;
  content.size = written;
  return content;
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

// A CRC is linear, so the share of the first bytes can be taken out again.
std::optional<uint32_t> Bytes::checksum_after(size_t skipped) const {
  if (!packed_checksum) return std::nullopt;
  return crc32_combine(checksum(data(), skipped), *packed_checksum, static_cast<z_off_t>(size - skipped));
}

std::string start_of_content(const std::string& path) { return start_of(InputFile(path)).bytes; }

Bytes read_content(const std::string& path, const PromisedSize& promised_size) {
  const InputFile file(path);
  const auto [start, layers] = start_of(file);
  const double promised = promised_size(start), size = static_cast<double>(file.size());
  if (layers == 0 && size > promised) fail_as_too_long(path, promised);

  require_memory(size, path);
  if (layers == 0) {
    Bytes content(file.size());
    file.read(0, std::as_writable_bytes(std::span(content.data(), content.size)));
    return content;
  }
  Bytes content = gunzip({file.map().get(), file.size()}, promised, path);
  for (int layer = 1; layer < layers; ++layer) content = gunzip(content.text(), promised, path);
  return content;
}

uint32_t checksum(const void* bytes, size_t count, uint32_t so_far) {
  return count == 0 ? so_far : libdeflate_crc32(so_far, bytes, count);
}

}  // namespace ringlet
