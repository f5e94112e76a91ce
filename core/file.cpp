#include <ringlet/core/file.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <random>
#include <utility>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

constexpr std::string_view kPartial = ".partial";

[[noreturn]] void fail_to_write(const std::string& path) {
  fail("cannot write {}: {}", path, std::strerror(errno));
}

}  // namespace

InputFile::InputFile(std::string path)
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail<InputError>("cannot read {}: {}", path_, std::strerror(errno));
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail<InputError>("cannot read {}: it is {}", path_, S_ISDIR(status.st_mode) ? "a folder" : "not a file");
  }
  size_ = static_cast<uint64_t>(status.st_size);
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t got =
        offset < size_ ? pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset)) : 0;
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail<InputError>("cannot read {}: {}", path_, std::strerror(errno));
    if (got == 0) fail<InputError>("{} is cut short: it has only {} bytes", path_, size_);
    offset += got;
    into = into.subspan(got);
  }
}

std::string InputFile::head(uint64_t most) const {
  std::string bytes(std::min(most, size_), '\0');
  read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::shared_ptr<const char> InputFile::map() const {
  void* const pages = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE | MAP_POPULATE, descriptor_, 0);
  if (pages == MAP_FAILED) fail<InputError>("cannot read {}: {}", path_, std::strerror(errno));
  return {static_cast<const char*>(pages), [pages, size = size_](const char*) { munmap(pages, size); }};
}

std::string read_file(const std::string& path) {
  const InputFile file(path);
  return file.head(file.size());
}

std::string describe_content(std::string_view head) {
  constexpr std::pair<std::string_view, const char*> kSignatures[] = {
      {"version https://git-lfs", "a Git LFS pointer (`git lfs pull` fetches the real file)"},
      {"PK\x03\x04", "a zip archive"},
      {"\x1f\x8b", "gzip data"},
      {"\x89PNG", "a PNG image"},
      {"\xff\xd8\xff", "a JPEG image"},
      {"PAR1", "a Parquet file"},
      {"%PDF", "a PDF document"},
      {"\x93NUMPY", "a NumPy array"},
      {"<?xml", "an XML document, perhaps a server's error"}};
  if (head.empty()) return "empty";
  for (const auto& [signature, description] : kSignatures) {
    if (head.starts_with(signature)) return description;
  }
  std::string start(head.substr(0, 512));
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  if (start.find("<html") != std::string::npos || start.find("<!doctype html") != std::string::npos) {
    return "an HTML page, perhaps from a failed download";
  }
  const bool text =
      std::ranges::all_of(start, [](unsigned char c) { return c >= ' ' || std::isspace(c) != 0; });
  return text ? "text" : "binary data of another kind";
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)), name_(path_.substr(path_.rfind('/') + 1)) {
  const std::string folder = path_.substr(0, path_.size() - name_.size()) + ".";
  folder_ = open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (folder_ < 0) fail_to_write(path_);
  struct stat old{};
  const bool replaces = fstatat(folder_, name_.c_str(), &old, 0) == 0;
  do {
    partial_name_ = fmt::format("{}.{:08x}{}", name_, std::random_device()(), kPartial);
    descriptor_ = openat(folder_, partial_name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         replaces ? 0600 : 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) {
    const int cause = errno;
    close(folder_);
    errno = cause;
    fail_to_write(path_);
  }
  if (!replaces) return;
  // What the old group could do must not pass to another. Some file systems have no modes, and refuse both.
  const bool same_group = fchown(descriptor_, static_cast<uid_t>(-1), old.st_gid) == 0;
  fchmod(descriptor_, old.st_mode & (same_group ? 0777 : 0707));
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!partial_name_.empty()) unlinkat(folder_, partial_name_.c_str(), 0);
  close(folder_);
}

void AtomicFile::write(std::string_view bytes) {
  overwrite(size_, bytes);
  size_ += bytes.size();
}

void AtomicFile::overwrite(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) fail_to_write(path_);
    offset += put;
    bytes.remove_prefix(put);
  }
}

void AtomicFile::commit() {
  // The content must be on the disk before the name is, or a power cut could leave the name on an empty file.
  if (fdatasync(descriptor_) != 0 || renameat(folder_, partial_name_.c_str(), folder_, name_.c_str()) != 0) {
    fail_to_write(path_);
  }
  partial_name_.clear();
}

bool is_partial_of(std::string_view name, std::string_view whole_name) {
  return name.starts_with(std::string(whole_name) + ".") && name.ends_with(kPartial);
}

void write_file(const std::string& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

}  // namespace ringlet
