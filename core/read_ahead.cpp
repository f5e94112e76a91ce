#include <ringlet/core/read_ahead.hpp>

#include <algorithm>

namespace ringlet {
namespace {

constexpr int64_t kLine = 64;
// About as many as a core can wait for. Once it has the start of a longer row, it fetches the rest by itself.
constexpr int64_t kBytesAtOnce = 48 * kLine;

}  // namespace

ReadAhead& ReadAhead::of_this_thread() {
  thread_local ReadAhead queue;
  return queue;
}

void ReadAhead::fetch_some() {
  constexpr int kRead = 0, kSecondLevel = 2;
  const int64_t bytes = std::min(row_bytes, kBytesAtOnce);
  for (int64_t asked = 0; asked < kBytesAtOnce && !rows.empty(); asked += bytes + kLine) {
    const uint8_t* row = rows.back();
    for (int64_t i = 0; i < bytes; i += kLine) __builtin_prefetch(row + i, kRead, kSecondLevel);
    __builtin_prefetch(row + bytes - 1, kRead, kSecondLevel);
    rows.pop_back();
  }
}

}  // namespace ringlet
