#include <ringlet/data/text/token_stream.hpp>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <deque>
#include <filesystem>
#include <future>
#include <set>
#include <utility>

#include <ringlet/core/environment.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/data/bytes.hpp>
#include <ringlet/data/text/documents.hpp>
#include <ringlet/data/text/running_text.hpp>
#include <ringlet/data/text/text_files.hpp>
#include <ringlet/data/text/token_files.hpp>
#include <ringlet/data/text/unicode.hpp>

namespace ringlet {
namespace {

namespace fs = std::filesystem;

// It must change whenever the file's layout does, or the same input would give other tokens.
constexpr int kCacheVersion = 1;

// The cache file is this, the tokens, and the lines of the report.
struct Header {
  uint64_t stamp = 0, tokens = 0, report_bytes = 0;
  uint32_t token_bytes = 0, checksum = 0;
};

std::string_view bytes_of(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
}

struct Descriptor {
  explicit Descriptor(int opened) : number(opened) {}
  ~Descriptor() { close(number); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number;
};

fs::path cache_folder() {
  if (!variable("RINGLET_TOKEN_CACHE").empty()) return variable("RINGLET_TOKEN_CACHE");
  const std::string caches = variable("XDG_CACHE_HOME");
  return (caches.empty() ? fs::path(variable("HOME")) / ".cache" : fs::path(caches)) / "ringlet" / "tokens";
}

// The name says which files were read and how, so the tokens of an edited file replace its old ones.
std::string cache_name(const StreamRequest& request, const Tokenizer& tokenizer) {
  const ColumnRequest& columns = request.columns;
  std::string what =
      fmt::format("{} {} {}\n{}\n{}", kCacheVersion, tokenizer.fingerprint(), request.vocabulary_size,
                  columns.name.value_or("\n"), columns.completion.value_or("\n"));
  for (const std::string& file : request.files) what += "\n" + fs::absolute(file).lexically_normal().string();
  return fmt::format("{:016x}.tokens", std::hash<std::string>()(what));
}

// The time of a file's last change of any kind cannot be set back, as `cp -p` sets back that of its content.
uint64_t stamp_of(const std::vector<std::string>& files) {
  std::string states;
  for (const std::string& file : files) {
    struct stat state{};
    stat(InputFile(file).path().c_str(), &state);
    states += fmt::format("{} {} {}.{} {}.{}\n", state.st_ino, state.st_size, state.st_mtim.tv_sec,
                          state.st_mtim.tv_nsec, state.st_ctim.tv_sec, state.st_ctim.tv_nsec);
  }
  return std::hash<std::string>()(states);
}

// One thread reads, and gives each batch of text to a thread of its own. The tokens are written in order.
class CacheWriter {
 public:
  CacheWriter(const std::string& path, const StreamRequest& request, const Tokenizer& tokenizer)
      : request_(request), tokenizer_(tokenizer), file_(path) {
    header_.token_bytes = request.vocabulary_size > 1 << 16 ? 4 : 2;
    file_.write(bytes_of(header_));
  }

  void write_all(uint64_t stamp) {
    for (const std::string& path : request_.files) all_bytes_ += static_cast<double>(InputFile(path).size());
    for (const std::string& path : request_.files) add_file(path);
    start_batch();
    finish_batches(0);
    const std::string name = name_of_files(request_.files);
    if (header_.tokens == 0) fail<InputError>("{} has no text", name);
    report_ += fmt::format("{}: {} tokens{}\n", name, header_.tokens,
                           documents_ > 1 ? fmt::format(" of {} documents", documents_) : "");
    file_.write(report_);
    header_.stamp = stamp;
    header_.report_bytes = report_.size();
    file_.overwrite(0, bytes_of(header_));
    file_.commit();
  }

 private:
  void add_file(const std::string& path) {
    constexpr size_t kBatchBytes = size_t{192} << 10;
    const auto bytes = static_cast<double>(InputFile(path).size());
    const auto show = [&](double done) { request_.show_progress((bytes_done_ + done * bytes) / all_bytes_); };
    std::vector<std::string> notices;
    if (is_token_file(path)) {
      start_batch();
      finish_batches(0);
      notices = read_token_file(path, request_.vocabulary_size, [&](Ids ids, double done) {
        write(stored(ids));
        show(done);
      });
    } else {
      ColumnRequest columns = request_.columns;
      columns.path = path;
      notices = read_running_text(columns, tokenizer_, [&](TextPiece piece, double done) {
        documents_ += int{piece.ends};
        batch_bytes_ += sizeof(piece) + piece.text.size();
        batch_.push_back(std::move(piece));
        if (batch_bytes_ < kBatchBytes) return;
        start_batch();
        show(done);
      });
    }
    for (const std::string& notice : notices) {
      if (noticed_.insert(notice).second) report_ += fmt::format("{}: {}\n", path, notice);
    }
    bytes_done_ += bytes;
  }

  void start_batch() {
    finish_batches(request_.threads);
    running_.push_back(std::async(std::launch::async, [this, batch = std::exchange(batch_, {})] {
      std::string bytes;
      for (const auto& [text, begins, ends] : batch) {
        std::vector<int32_t> ids = begins ? tokenizer_.encode_from_start(text) : tokenizer_.encode(text);
        if (ends) ids.push_back(tokenizer_.end_of_text());
        if (!ids.empty()) check_ids(ids, tokenizer_, request_.vocabulary_size);
        bytes += stored(ids);
      }
      return bytes;
    }));
    batch_bytes_ = 0;
  }

  void finish_batches(size_t left_running) {
    for (; running_.size() > left_running; running_.pop_front()) write(running_.front().get());
  }

  std::string stored(Ids ids) const {
    if (header_.token_bytes == 4) return {reinterpret_cast<const char*>(ids.data()), ids.size_bytes()};
    const std::vector<uint16_t> narrow(ids.begin(), ids.end());
    return {reinterpret_cast<const char*>(narrow.data()), 2 * narrow.size()};
  }

  void write(const std::string& bytes) {
    file_.write(bytes);
    header_.tokens += bytes.size() / header_.token_bytes;
    header_.checksum = checksum(bytes.data(), bytes.size(), header_.checksum);
  }

  const StreamRequest& request_;
  const Tokenizer& tokenizer_;
  AtomicFile file_;
  Header header_;
  std::string report_;
  std::set<std::string> noticed_;  // shards repeat their notices
  int64_t documents_ = 0;
  double all_bytes_ = 0, bytes_done_ = 0;
  std::vector<TextPiece> batch_;
  size_t batch_bytes_ = 0;
  std::deque<std::future<std::string>> running_;  // last, since its end waits for threads that use the rest
};

}  // namespace

TokenStream::TokenStream(const StreamRequest& request, const Tokenizer& tokenizer) {
  if (request.files.empty()) return;
  const uint64_t stamp = stamp_of(request.files);
  const fs::path folder = cache_folder();
  const std::string name = cache_name(request, tokenizer), path = folder / name;
  if (map(path, stamp)) return;

  std::error_code error;
  // The tokens spell out the text, which may be private.
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  const Descriptor lock(open((path + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (lock.number < 0) {
    fail<InputError>("cannot keep tokens in {}: {}; set RINGLET_TOKEN_CACHE to another folder",
                     folder.string(), error ? error.message() : std::strerror(errno));
  }
  // Without locks, as on some network file systems, each process makes the same file.
  if (flock(lock.number, LOCK_EX) == 0) {
    if (map(path, stamp)) return;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      if (is_partial_of(entry.path().filename().string(), name)) fs::remove(entry, error);
    }
  }
  CacheWriter(path, request, tokenizer).write_all(stamp);
  if (!map(path, stamp)) fail("cannot read back {}", path);
}

bool TokenStream::map(const std::string& path, uint64_t stamp) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  Header header;
  struct stat state{};
  if (pread(file.number, &header, sizeof(header), 0) != sizeof(header) || fstat(file.number, &state) != 0)
    return false;
  const auto bytes = static_cast<uint64_t>(state.st_size);
  if (header.stamp != stamp || (header.token_bytes != 2 && header.token_bytes != 4) ||
      std::max(header.tokens, header.report_bytes) > bytes ||
      sizeof(header) + header.tokens * header.token_bytes + header.report_bytes != bytes) {
    return false;
  }
  void* const start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file.number, 0);
  if (start == MAP_FAILED) fail("cannot map {}: {}", path, std::strerror(errno));
  mapping_.reset(start, [bytes](void* pages) { munmap(pages, bytes); });
  madvise(start, bytes, MADV_RANDOM);  // blocks are shuffled, so reading ahead would only fill memory

  const std::string_view content(static_cast<const char*>(start), bytes);
  tokens_ = content.data() + sizeof(header);
  size_ = static_cast<int64_t>(header.tokens);
  is_wide_ = header.token_bytes == 4;
  checksum_ = header.checksum;
  for (const std::string_view line : split_lines(content.substr(bytes - header.report_bytes))) {
    report_.emplace_back(line);
  }
  return true;
}

void TokenStream::read(int64_t first, int64_t count, std::vector<int32_t>& ids) const {
  const auto copy = [&](const auto* tokens) { ids.assign(tokens + first, tokens + first + count); };
  is_wide_ ? copy(static_cast<const int32_t*>(tokens_)) : copy(static_cast<const uint16_t*>(tokens_));
}

}  // namespace ringlet
