// Reads the members of a zip or zip64 archive, stored or deflated.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <ringlet/io/common.hpp>

namespace ringlet {

struct ZipMember {
  std::string name;
  uint64_t size = 0, packed_size = 0, header_offset = 0;
  uint32_t checksum = 0;
  bool deflated = false;
};

// Both throw an InputError if the archive is damaged.
std::map<std::string, ZipMember> list_zip(const InputFile& file);
std::vector<std::byte> read_zip_member(const InputFile& file, const ZipMember& member);

}  // namespace ringlet
