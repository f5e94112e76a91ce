// All that the exercise's all-reduce may use.
#pragma once

#include <functional>
#include <vector>

struct RingPlace {
  int rank, size;
  // Sends floats to the next rank, and returns those from the rank before. All ranks must call it together.
  std::function<std::vector<float>(const std::vector<float>&)> pass_on;
};

// Leaves the sum over all ranks in `data`, whose length is a multiple of their number.
void my_all_reduce(std::vector<float>& data, const RingPlace& ring);
