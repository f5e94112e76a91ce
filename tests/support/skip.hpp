// For a suite that cannot do its job on this machine.
#pragma once

#include <cstdio>

namespace ringlet {

// CTest's SKIP_RETURN_CODE.
inline constexpr int kSkippedStatus = 77;
inline bool suite_is_skipped = false;

// Its other tests still run. Unless one of them fails, the suite then ends with kSkippedStatus.
inline void skip_suite(const char* why) {
  if (!suite_is_skipped) std::printf("skipped: %s\n", why);
  suite_is_skipped = true;
}

}  // namespace ringlet
