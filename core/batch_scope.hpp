// What the ops may know of the batch in hand: how much of it this rank holds, and which samples.
#pragma once

#include <cstdint>
#include <utility>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

// This rank's part of a step's samples.
struct Share {
  float fraction = 1;
  int ranks = 0;  // that the step was dealt to; 0 if nothing is known

  bool known() const { return ranks > 0; }
};

// A Loader keeps one open for its latest batch. Of those that are open, the newest counts.
class BatchScope {
 public:
  // `keys` has one i32 for each sample. A sample's dropout masks follow from its key and from how many masks
  // the scope has drawn, so they do not depend on the rank that holds it. Either argument may be left empty.
  explicit BatchScope(Share share, Tensor keys = {});
  ~BatchScope();
  BatchScope(const BatchScope&) = delete;
  BatchScope& operator=(const BatchScope&) = delete;

  static Share share();

  struct Draw {
    Tensor keys;  // undefined where no sample is known
    uint32_t number = 0;
  };
  static Draw draw();
  // What `draw` would give, and a scope that draws the same masks again from there.
  static Draw next_draw();
  BatchScope(Share share, Tensor keys, uint32_t drawn) : BatchScope(share, std::move(keys)) {
    draws_ = drawn;
  }

 private:
  Share share_;
  Tensor keys_;
  uint32_t draws_ = 0;
  BatchScope* older_;
};

}  // namespace ringlet
