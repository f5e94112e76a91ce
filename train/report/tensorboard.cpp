// An event is a protocol buffer of a few fields, so it is encoded here without the protobuf library.
#include <ringlet/train/report/tensorboard.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <utility>
#include <vector>

namespace ringlet {
namespace {

// A field starts with its number and its wire type, in one byte.
constexpr char kWallTime = 0x09, kStep = 0x10, kFileVersion = 0x1A, kSummary = 0x2A, kSessionLog = 0x3A;
constexpr char kSummaryValue = 0x0A, kValueTag = 0x0A, kSimpleValue = 0x15;
constexpr const char* kStatusStart = "\x08\x01";

template <class T>
std::string_view bytes_of(const T& value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

void add_varint(std::string& bytes, char field, uint64_t value) {
  bytes += field;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

void add_nested(std::string& bytes, char field, std::string_view content) {
  add_varint(bytes, field, content.size());
  bytes += content;
}

template <class Real>
void add_real(std::string& bytes, char field, Real value) {
  bytes += field;
  bytes += bytes_of(value);
}

// Masked CRC-32C.
uint32_t checksum_of(std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) table[byte] = (table[byte] >> 1) ^ ((table[byte] & 1) * 0x82F63B78U);
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) crc = (crc >> 8) ^ kTable[(crc ^ byte) & 0xFF];
  return std::rotr(~crc, 15) + 0xA282EAD8U;
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Readers take the files in the order of their names, so a new name must come last even within one second,
// or on a machine whose clock is behind.
std::string next_event_file(const std::string& folder) {
  auto stamp = static_cast<long long>(seconds_since_1970());
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kEventFilePrefix)) {
      stamp = std::max(stamp, std::strtoll(name.c_str() + kEventFilePrefix.size(), nullptr, 10) + 1);
    }
  }
  return fmt::format("{}/{}{}{}", folder, kEventFilePrefix, stamp, kEventFileSuffix);
}

std::vector<std::filesystem::path> own_event_files(const std::string& folder) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kEventFilePrefix) && name.ends_with(kEventFileSuffix)) files.push_back(entry.path());
  }
  return files;
}

// Cutting the file takes back points of both axes, steps and epochs, which no event can do. Under its new
// name, a TensorBoard that is running reads it afresh. Returns how much of it is kept.
int64_t take_over_last_file(const std::string& folder, const std::string& path, int64_t bytes) {
  const std::vector<std::filesystem::path> files = own_event_files(folder);
  if (bytes == 0 || files.empty()) return 0;
  const std::filesystem::path last = std::ranges::max(files);
  if (std::cmp_less(std::filesystem::file_size(last), bytes)) return 0;
  std::filesystem::rename(last, path);
  return bytes;
}

}  // namespace

TensorBoard::TensorBoard(const std::string& folder, int64_t kept_bytes, int64_t first_point) {
  const std::string path = next_event_file(folder);
  kept_bytes = take_over_last_file(folder, path, kept_bytes);
  file_.emplace(path, kept_bytes);
  if (kept_bytes > 0) return;
  write_event(0, kFileVersion, "brain.Event:2");
  write_event(first_point, kSessionLog, kStatusStart);
  flush();
}

void TensorBoard::remove_files(const std::string& folder) {
  for (const std::filesystem::path& file : own_event_files(folder)) std::filesystem::remove(file);
}

void TensorBoard::scalars(int64_t point, std::initializer_list<Scalar> values) {
  summary_.clear();
  for (const auto& [tag, value] : values) {
    entry_.clear();
    add_nested(entry_, kValueTag, tag);
    add_real(entry_, kSimpleValue, static_cast<float>(value));
    add_nested(summary_, kSummaryValue, entry_);
  }
  write_event(point, kSummary, summary_);
}

void TensorBoard::move_to(const std::string& folder) { file_->move_to(next_event_file(folder)); }

void TensorBoard::write_event(int64_t point, char field, std::string_view content) {
  event_.clear();
  add_real(event_, kWallTime, seconds_since_1970());
  add_varint(event_, kStep, point);
  add_nested(event_, field, content);
  const uint64_t length = event_.size();
  for (const std::string_view part : {bytes_of(length), std::string_view(event_)}) {
    file_->append(part);
    file_->append(bytes_of(checksum_of(part)));
  }
}

}  // namespace ringlet
