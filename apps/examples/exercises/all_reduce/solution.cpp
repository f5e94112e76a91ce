// Each chunk goes round once to collect its sum, and once more to be copied.
#include <apps/examples/exercises/all_reduce/ring_place.hpp>

void my_all_reduce(std::vector<float>& data, const RingPlace& ring) {
  const auto length = std::ssize(data) / ring.size;
  // The chunk whose number is `steps` before this rank's.
  const auto chunk = [&](int steps) {
    return data.begin() + (ring.rank + 2 * ring.size - steps) % ring.size * length;
  };
  for (int step = 1; step < 2 * ring.size - 1; ++step) {
    const std::vector<float> arrived = ring.pass_on({chunk(step), chunk(step) + length});
    const bool collects = step < ring.size;
    const auto own = chunk(step + 1);
    for (int i = 0; i < length; ++i) own[i] = collects ? own[i] + arrived[i] : arrived[i];
  }
}
