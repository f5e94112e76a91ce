// Rows of host memory that the next step will read, such as its batch's pictures.
//
// Asking for all of them at once stalls the core for as long as reading them would. So each CPU kernel asks
// for a few before it starts, which arrive while it computes.
#pragma once

#include <cstdint>
#include <vector>

namespace ringlet {

struct ReadAhead {
  static ReadAhead& of_this_thread();

  // Takes some from the back of `rows`.
  void fetch_some();

  // They need not stay valid, since a prefetch cannot fault.
  std::vector<const uint8_t*> rows;
  int64_t row_bytes = 0;
};

}  // namespace ringlet
