// Large runs of bytes on the host: a data set's files, unpacked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ringlet {

struct Bytes {
  // Not initialized, so a page costs nothing until it is written. Throws OutOfMemory.
  explicit Bytes(size_t count);

  uint8_t* data() const { return memory.get(); }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size}; }
  // The CRC-32 of all but the first `skipped` bytes, if it is known without reading them.
  std::optional<uint32_t> checksum_after(size_t skipped) const;

  std::shared_ptr<uint8_t> memory;
  size_t size;
  std::optional<uint32_t> packed_checksum;  // of the bytes as they were unpacked
};

// The length that a file should have, by the header in its first bytes. It throws if there is no such header.
using PromisedSize = std::function<double(std::string_view start)>;

// A file's content, unpacked if it is gzip data, whatever its name. What is longer than promised, or cannot
// fit, is an InputError before it fills memory.
Bytes read_content(const std::string& path, const PromisedSize& promised_size);

// The bytes that `read_content` would show to `promised_size`.
std::string start_of_content(const std::string& path);

// The CRC-32 of what went into `so_far`, followed by these bytes.
uint32_t checksum(const void* bytes, size_t count, uint32_t so_far = 0);

}  // namespace ringlet
