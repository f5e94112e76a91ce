#include <ringlet/train/report/append_file.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <tuple>
#include <utility>

#include <ringlet/core/error.hpp>

namespace ringlet {

AppendFile::AppendFile(std::string path, int64_t kept_bytes)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)),
      size_(kept_bytes) {
  if (descriptor_ < 0 || ftruncate(descriptor_, kept_bytes) != 0) {
    const int cause = errno;
    if (descriptor_ >= 0) close(descriptor_);
    fail("cannot write {}: {}", path_, std::strerror(cause));
  }
}

AppendFile::~AppendFile() {
  write_buffer();
  close(descriptor_);
}

void AppendFile::flush() {
  if (!write_buffer()) fail("cannot write {}: {}", path_, std::strerror(errno));
}

void AppendFile::start_sync() {
  flush();
  sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);  // `sync` reports what fails
}

int64_t AppendFile::sync() {
  flush();
  if (fdatasync(descriptor_) != 0) fail("cannot write {}: {}", path_, std::strerror(errno));
  return size_;
}

void AppendFile::move_to(const std::string& path) {
  AppendFile copy(path, 0);
  std::string piece(1 << 16, '\0');
  // A network file system may have let the old content go, which is no reason to stop the run.
  for (ssize_t got = 0; (got = pread(descriptor_, piece.data(), piece.size(), copy.size_)) > 0;
       copy.flush()) {
    copy.append(std::string_view(piece).substr(0, got));
  }
  std::swap(descriptor_, copy.descriptor_);
  size_ = copy.size_;
  path_ = path;
}

bool AppendFile::write_buffer() {
  for (int64_t done = 0; done < std::ssize(buffer_);) {
    const ssize_t put = pwrite(descriptor_, buffer_.data() + done, buffer_.size() - done, size_ + done);
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) {
      const int cause = errno;
      std::ignore = ftruncate(descriptor_, size_);  // a full disk leaves no half record
      errno = cause;
      return false;
    }
    done += put;
  }
  size_ += std::ssize(buffer_);
  buffer_.clear();
  return true;
}

}  // namespace ringlet
