#include <ringlet/comm/control/key.hpp>

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include <ringlet/comm/control/socket.hpp>
#include <ringlet/core/environment.hpp>
#include <ringlet/core/shared_library.hpp>

// libcrypto is opened here, not linked, so that a job on one host does not wait for it.
#define RINGLET_CRYPTO(name) RINGLET_SYMBOL(crypto(), name)

namespace ringlet::comm {
namespace {

constexpr const char* kKeyVariable = "RINGLET_KEY";
constexpr size_t kLongestKeyFile = 4096;

const SharedLibrary& crypto() {
  static const SharedLibrary library(
      OPENSSL_VERSION_NUMBER >= 0x30000000 ? "libcrypto.so.3" : "libcrypto.so.1.1",
      "Ranks that meet over TCP need OpenSSL.");
  return library;
}

std::string trimmed(const std::string& text) {
  constexpr const char* kSpaces = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpaces);
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(kSpaces) + 1 - first);
}

std::filesystem::path key_path() {
  const std::filesystem::path configuration = variable("XDG_CONFIG_HOME");
  if (configuration.is_absolute()) return configuration / "ringlet/key";
  std::filesystem::path home = variable("HOME");
  if (const passwd* user = home.empty() ? getpwuid(geteuid()) : nullptr) home = user->pw_dir;
  if (home.empty()) fail<InputError>("this user has no home in which to keep a key: set {}", kKeyVariable);
  return home / ".config/ringlet/key";
}

[[noreturn]] void fail_on(const std::string& path, const std::string& problem) {
  fail<InputError>("the key file {} {}. Mend that, or give every rank the same {}", path, problem,
                   kKeyVariable);
}

// Many ranks may come here at once, on several hosts. Each writes a whole file, and the first link wins.
void make_key_file(const std::filesystem::path& path) {
  std::error_code problem;
  std::filesystem::create_directories(path.parent_path(), problem);
  if (problem) fail_on(path, "cannot be made: " + problem.message());

  std::string text;
  for (const char byte : make_challenge()) text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  text += '\n';
  std::string draft = path.string() + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  const bool made = file && write(file.number(), text.data(), text.size()) == std::ssize(text) &&
                    fsync(file.number()) == 0 && (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int error = errno;
  if (file) unlink(draft.c_str());
  if (!made) fail_on(path, fmt::format("cannot be made: {}", std::strerror(error)));
}

std::string read_key_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  std::string text(kLongestKeyFile + 1, '\0');
  const ssize_t count =
      file && fstat(file.number(), &status) == 0 ? read(file.number(), text.data(), text.size()) : -1;
  if (count < 0) fail_on(path, fmt::format("cannot be read: {}", std::strerror(errno)));
  // Root in a container may use the home of the user who started it.
  if (status.st_uid != geteuid() && geteuid() != 0) fail_on(path, "belongs to another user");
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    fail_on(path, "is open to other users, and needs chmod 600");
  if (count == std::ssize(text)) fail_on(path, fmt::format("has over {} bytes", kLongestKeyFile));
  text = trimmed(text.substr(0, count));
  if (text.empty()) fail_on(path, "is empty");
  return text;
}

}  // namespace

Key Key::of_user() {
  Key key;
  key.origin_ = kKeyVariable;
  key.secret_ = trimmed(variable(kKeyVariable));
  if (!key.secret_.empty()) return key;
  key.origin_ = key_path();
  if (access(key.origin_.c_str(), F_OK) != 0) make_key_file(key.origin_);
  key.secret_ = read_key_file(key.origin_);
  return key;
}

Message Key::sign(Message::Kind kind, const std::string& text, const std::string& challenges) const {
  return {kind, pack({text, proof(kind, text, challenges)})};
}

std::optional<std::string> Key::verify(const Message& message, const std::string& challenges) const {
  const std::vector<std::string> fields = unpack(message.body, 2);
  const std::string &given = fields[1], right = proof(message.kind, fields[0], challenges);
  const bool same =
      given.size() == right.size() &&
      (right.empty() || RINGLET_CRYPTO(CRYPTO_memcmp)(given.data(), right.data(), right.size()) == 0);
  return same ? std::optional(fields[0]) : std::nullopt;
}

std::string Key::proof(Message::Kind kind, const std::string& text, const std::string& challenges) const {
  if (secret_.empty()) return "";
  const std::string claim = pack({bytes_of(kind), challenges, text});
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned length = 0;
  if (RINGLET_CRYPTO(HMAC)(RINGLET_CRYPTO(EVP_sha256)(), secret_.data(), static_cast<int>(secret_.size()),
                           reinterpret_cast<const unsigned char*>(claim.data()), claim.size(), digest,
                           &length) == nullptr) {
    fail("OpenSSL cannot compute an HMAC with SHA-256");
  }
  return {reinterpret_cast<const char*>(digest), length};
}

std::string make_challenge() {
  std::string bytes(kChallengeBytes, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) fail("cannot get random bytes: {}", std::strerror(errno));
  return bytes;
}

}  // namespace ringlet::comm
