// Exercise: the all-reduce by hand. This one is right, but each rank sends the whole vector size - 1 times.
// Send less than twice the vector, however many ranks there are. The tour's fifth stop has the picture.
#include <apps/examples/exercises/all_reduce/ring_place.hpp>

void my_all_reduce(std::vector<float>& data, const RingPlace& ring) {
  std::vector<float> passing = data;
  for (int step = 1; step < ring.size; ++step) {
    passing = ring.pass_on(passing);
    for (size_t i = 0; i < data.size(); ++i) data[i] += passing[i];
  }
}
