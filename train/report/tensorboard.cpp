// An event is a protocol buffer of a few fields, so it is encoded here without the protobuf library.
#include <ringlet/train/report/tensorboard.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <filesystem>

namespace ringlet {
namespace {

constexpr std::string_view kPrefix = "events.out.tfevents.";

// A field starts with its number and its wire type, in one byte.
constexpr char kWallTime = 0x09, kStep = 0x10, kFileVersion = 0x1A, kSummary = 0x2A, kSessionLog = 0x3A;
constexpr char kSummaryValue = 0x0A, kValueTag = 0x0A, kSimpleValue = 0x15;
constexpr const char* kStatusStart = "\x08\x01";

template <class T>
std::string bytes_of(T value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string nested(char field, const std::string& content) {
  return field + varint(content.size()) + content;
}

std::string with_checksum(const std::string& bytes) {
  uint32_t crc = ~0U;  // CRC-32C
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78U);
  }
  return bytes + bytes_of(std::rotr(~crc, 15) + 0xA282EAD8U);
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Readers take the files in the order of their names, so the new one must come last even within one second,
// or on a machine whose clock is behind.
std::string new_event_file(const std::string& folder) {
  auto stamp = static_cast<long long>(seconds_since_1970());
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kPrefix)) {
      stamp = std::max(stamp, std::strtoll(name.c_str() + kPrefix.size(), nullptr, 10) + 1);
    }
  }
  return fmt::format("{}/{}{}.ringlet", folder, kPrefix, stamp);
}

}  // namespace

TensorBoard::TensorBoard(const std::string& folder, int64_t first_step) : file_(new_event_file(folder), 0) {
  write_event(0, nested(kFileVersion, "brain.Event:2"));
  write_event(first_step, nested(kSessionLog, kStatusStart));
  flush();
}

void TensorBoard::scalar(const std::string& tag, int64_t step, double value) {
  const std::string entry = nested(kValueTag, tag) + kSimpleValue + bytes_of(static_cast<float>(value));
  write_event(step, nested(kSummary, nested(kSummaryValue, entry)));
}

void TensorBoard::write_event(int64_t step, const std::string& content) {
  const std::string event = kWallTime + bytes_of(seconds_since_1970()) + kStep + varint(step) + content;
  file_.append(with_checksum(bytes_of<uint64_t>(event.size())) + with_checksum(event));
}

}  // namespace ringlet
