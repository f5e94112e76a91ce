// A set of files as one run of tokens, with an end-of-text token after each document.
//
// The tokens are made once and kept in a file of the user's cache. Every rank maps that file, so the system
// holds one copy, and only of the pages that are in use.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <ringlet/data/text/tables.hpp>
#include <ringlet/data/text/tokenizer.hpp>

namespace ringlet {

struct StreamRequest {
  std::vector<std::string> files;  // text, tables or files of tokens
  ColumnRequest columns;           // without a path
  int64_t vocabulary_size = 0;
  int threads = 1;
  std::function<void(double done)> show_progress;  // called only if the tokens must be made
};

// A cheap handle.
class TokenStream {
 public:
  TokenStream() = default;
  // Of several processes that ask for the same tokens, one makes them and the others wait.
  TokenStream(const StreamRequest& request, const Tokenizer& tokenizer);

  int64_t size() const { return size_; }
  void read(int64_t first, int64_t count, std::vector<int32_t>& ids) const;
  // Of all tokens.
  uint32_t checksum() const { return checksum_; }
  // Lines for the user, on how the files were read.
  const std::vector<std::string>& report() const { return report_; }

 private:
  // False if the file is absent, damaged or of older text.
  bool map(const std::string& path, uint64_t stamp);

  std::shared_ptr<const void> mapping_;
  const void* tokens_ = nullptr;
  int64_t size_ = 0;
  bool is_wide_ = false;
  uint32_t checksum_ = 0;
  std::vector<std::string> report_;
};

}  // namespace ringlet
