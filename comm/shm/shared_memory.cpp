#include <ringlet/comm/shm/shared_memory.hpp>

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include <ringlet/core/error.hpp>

namespace ringlet::comm {

SharedMemory::SharedMemory(size_t bytes) : file_(memfd_create("ringlet", MFD_CLOEXEC)), bytes_(bytes) {
  if (!file_ || ftruncate(file_.number(), static_cast<off_t>(bytes)) != 0) {
    fail("cannot make {} bytes of shared memory: {}", bytes, std::strerror(errno));
  }
  map();
}

SharedMemory::SharedMemory(const std::string& path, size_t bytes) : bytes_(bytes) {
  // Another process has given the path, which must not name just any file.
  if (fnmatch("/proc/+([0-9])/fd/+([0-9])", path.c_str(), FNM_EXTMATCH) != 0) {
    fail("{} is not another process's shared memory", path);
  }
  file_ = Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file_) fail("cannot open another process's shared memory, {}: {}", path, std::strerror(errno));
  if (lseek(file_.number(), 0, SEEK_END) < static_cast<off_t>(bytes)) {
    fail("the shared memory {} has fewer than {} bytes", path, bytes);
  }
  map();
}

SharedMemory::~SharedMemory() { munmap(data_, bytes_); }

void SharedMemory::write(size_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(file_.number(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) fail("cannot fill {} bytes of shared memory: {}", bytes_, std::strerror(errno));
    offset += put;
    bytes.remove_prefix(put);
  }
}

std::string SharedMemory::path() const { return fmt::format("/proc/{}/fd/{}", getpid(), file_.number()); }

void SharedMemory::map() {
  data_ = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.number(), 0);
  if (data_ == MAP_FAILED) fail("cannot map {} bytes of shared memory: {}", bytes_, std::strerror(errno));
}

}  // namespace ringlet::comm
