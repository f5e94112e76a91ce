// One encoded picture. The content decides its format, not the name.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <ringlet/data/formats/formats.hpp>
#include <ringlet/data/readers/folders.hpp>

namespace ringlet {

// An unnamed file for pictures that came out of a table, so that they can be read in any order.
class Spool {
 public:
  // It lies in memory, or else in TMPDIR or /var/tmp. Errors name `origin`.
  Spool(std::string origin, bool in_memory);
  ~Spool();
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;

  void append(std::string_view content);
  uint64_t size() const { return size_; }
  std::string read(uint64_t offset, uint64_t count) const;

 private:
  [[noreturn]] void fail_with_cause() const;

  std::string origin_, place_ = "memory";
  int descriptor_;
  uint64_t size_ = 0;
};

struct Picture {
  std::string name;  // its path, or for one in a spool the table and row
  std::shared_ptr<const Spool> spool;
  uint64_t offset = 0, size = 0;  // in the spool
};

bool has_picture_ending(std::string_view name);
bool begins_as_picture(std::string_view content);
// By its name, or failing that by its first bytes. So a damaged picture is reported, not passed over.
bool is_picture(const Path& file);

// Throws an InputError that names the picture and the cause.
Raster read_raster(const Picture& picture, Decode what);
// Whether runs of checkpoint format 1 could decode it.
bool was_readable_in_format_1(const Picture& picture);

}  // namespace ringlet
