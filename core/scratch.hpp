// Working memory for the length of one Backend call.
#pragma once

#include <ringlet/core/backend.hpp>

namespace ringlet {

// It may be released while kernels that use it are still queued: whatever reuses it is queued behind them.
template <class T = float>
class Scratch {
 public:
  Scratch(Backend& owner, int64_t count)
      : owner_(owner), data_(static_cast<T*>(owner.allocate(static_cast<size_t>(count) * sizeof(T)))) {}
  ~Scratch() { owner_.release(data_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* data() const { return data_; }

 private:
  Backend& owner_;
  T* data_;
};

}  // namespace ringlet
