// libcurl and libcrypto are opened here, not linked: they bring thirty other libraries into every process.
#include <ringlet/data/download/download.hpp>

#include <curl/curl.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/core/shared_library.hpp>
#include <ringlet/data/readers/folders.hpp>

namespace ringlet {
namespace {

constexpr long kPatienceSeconds = 30;

std::string md5_of(std::string_view bytes) {
  static const SharedLibrary crypto(
      OPENSSL_VERSION_NUMBER >= 0x30000000 ? "libcrypto.so.3" : "libcrypto.so.1.1",
      "--download needs OpenSSL.");
  std::array<unsigned char, 16> digest{};
  const EVP_MD* md5 = RINGLET_SYMBOL(crypto, EVP_md5)();
  RINGLET_SYMBOL(crypto, EVP_Digest)(bytes.data(), bytes.size(), digest.data(), nullptr, md5, nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

struct Body {
  std::string bytes;
  size_t limit;
};

size_t append(const char* bytes, size_t /*one*/, size_t count, void* destination) {
  auto& body = *static_cast<Body*>(destination);
  body.bytes.append(bytes, count);
  return body.bytes.size() <= body.limit ? count : 0;
}

// It stops a little past `limit` bytes.
std::string fetch(const std::string& url, size_t limit) {
  static const SharedLibrary curl("libcurl.so.4", "--download needs libcurl (Debian's package libcurl4).");
  // These two must outlive the handle, whose cleanup may still write to them.
  Body body{.limit = limit};
  std::array<char, CURL_ERROR_SIZE> message{};
  const std::unique_ptr<CURL, void (*)(CURL*)> transfer(RINGLET_SYMBOL(curl, curl_easy_init)(),
                                                        RINGLET_SYMBOL(curl, curl_easy_cleanup));
  const auto set = [&](CURLoption option, auto value) {
    RINGLET_SYMBOL(curl, curl_easy_setopt)(transfer.get(), option, value);
  };
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  set(CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_ERRORBUFFER, message.data());
  set(CURLOPT_WRITEFUNCTION, &append);
  set(CURLOPT_WRITEDATA, &body);
  const CURLcode result = RINGLET_SYMBOL(curl, curl_easy_perform)(transfer.get());
  if (result != CURLE_OK && body.bytes.size() <= limit) {
    // libcurl's details quote pieces of an address that it has misread, and one could be of the password.
    const bool may_quote_password = result != CURLE_HTTP_RETURNED_ERROR && without_password(url) != url;
    fail("cannot download {}: {}. --mirror names another server", without_password(url),
         may_quote_password ? RINGLET_SYMBOL(curl, curl_easy_strerror)(result) : message.data());
  }
  return std::move(body.bytes);
}

// Where a file system has no locks, the checksums still keep a bad file from being used.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder) : descriptor_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    flock(descriptor_, LOCK_EX);
  }
  ~FolderLock() { close(descriptor_); }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_;
};

}  // namespace

void download(std::span<const RemoteFile> files, const std::string& url, const std::string& folder) {
  std::error_code problem;
  std::filesystem::create_directories(folder, problem);
  if (problem) fail<InputError>("cannot download into {}: {}", folder, problem.message());
  const FolderLock lock(folder);
  for (const RemoteFile& file : files) {
    const std::string path = Path(folder) / file.name;
    if (is_file(path)) {
      if (md5_of(InputFile(path).head(file.size + 1)) == file.md5) continue;
      fail<InputError>("{} is in the way: it is not the file that would be downloaded. Move or delete it",
                       path);
    }
    const std::string address = url + (url.ends_with('/') ? "" : "/") + file.name;
    std::fputs(printable(fmt::format("Downloading {} to {}\n", without_password(address), path)).c_str(),
               stderr);
    const std::string content = fetch(address, file.size);
    if (const std::string md5 = md5_of(content); md5 != file.md5) {
      fail("{} has the wrong checksum (MD5 {}, not {}), so it was not kept: it is {}",
           without_password(address), md5, file.md5, describe_content(content));
    }
    write_file(path, content);
  }
}

}  // namespace ringlet
