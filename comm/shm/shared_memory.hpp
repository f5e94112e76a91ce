// Memory that processes of one host share. It has no name in any folder, so nothing stays behind after a
// kill, and the size of /dev/shm does not limit it.
#pragma once

#include <cstddef>
#include <string>

#include <ringlet/comm/control/socket.hpp>

namespace ringlet::comm {

class SharedMemory {
 public:
  // New memory, full of zeros.
  explicit SharedMemory(size_t bytes);
  // The first `bytes` of the memory that another process made. That process must still have it.
  SharedMemory(const std::string& path, size_t bytes);
  ~SharedMemory();
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;

  void* data() const { return data_; }
  // Fills fresh memory faster than writing to `data` would, with no fault for each page.
  void write(size_t offset, std::string_view bytes) const;
  // By which others open it.
  std::string path() const;

 private:
  void map();

  Descriptor file_;
  size_t bytes_ = 0;
  void* data_ = nullptr;
};

}  // namespace ringlet::comm
