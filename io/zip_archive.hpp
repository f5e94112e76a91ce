// Reads the members of a zip archive, with libzip.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet {

// Its errors are InputErrors that name the file. Copies share the open file, and threads take turns at it.
class ZipArchive {
 public:
  explicit ZipArchive(const std::string& path);

  const std::string& path() const;
  // The unpacked size of each member.
  const std::map<std::string, uint64_t>& members() const;

  // Fills `into` from `offset` on. A read up to the member's end checks its length and its CRC-32.
  void read(const std::string& member, uint64_t offset, std::span<std::byte> into) const;
  // The whole member, if it fits in memory.
  std::vector<std::byte> read(const std::string& member) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// `head` is the start of a file.
inline bool is_zip(std::string_view head) { return head.starts_with("PK\3\4"); }

}  // namespace ringlet
