// What the simulator remembers about memory, kept only for the pages that a kernel touches.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

namespace ringlet::sim {

inline constexpr uintptr_t kPageBytes = 1024;

template <class Page>
class Pages {
 public:
  // A page starts value-initialized.
  Page& at(uintptr_t address) {
    const uintptr_t number = address / kPageBytes;
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number != number) recent = {number, &pages_[number]};
    return *recent.page;
  }

 private:
  struct Recent {
    uintptr_t number = UINTPTR_MAX;
    Page* page = nullptr;
  };

  std::unordered_map<uintptr_t, Page> pages_;
  std::array<Recent, 509> recent_;  // a prime, since the rows of a matrix often lie a power of two apart
};

}  // namespace ringlet::sim
