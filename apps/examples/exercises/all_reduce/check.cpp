// Runs the all-reduce on real ranks, compares it with Ringlet's, and counts what it sends.
#include <cstring>

#include <apps/examples/exercises/all_reduce/ring_place.hpp>
#include <ringlet/ringlet.hpp>

namespace rl = ringlet;

int main(int argc, char** argv) {
  const auto check = [](rl::World& world) {
    const int rank = world.rank(), size = world.size();
    if (size < 3) rl::fail<rl::InputError>("a ring pays off only from three ranks on: give --nproc 3");
    size_t sent = 0;
    const auto pass_on = [&](const std::vector<float>& floats) {
      sent += floats.size();
      const std::string own(reinterpret_cast<const char*>(floats.data()), floats.size() * sizeof(float));
      const std::string bytes = world.all_gather(own)[(rank + size - 1) % size];
      std::vector<float> arrived(bytes.size() / sizeof(float));
      if (!bytes.empty()) std::memcpy(arrived.data(), bytes.data(), bytes.size());
      return arrived;
    };

    // Whole numbers have the same sum in any order.
    rl::Random random({static_cast<uint64_t>(rank)});
    std::vector<float> data(5 * static_cast<size_t>(size));
    for (float& value : data) value = static_cast<float>(random.below(1000));
    const rl::Tensor expected = rl::Tensor::from(data, {std::ssize(data)});
    world.group().all_reduce(expected);

    my_all_reduce(data, {rank, size, pass_on});
    if (data != expected.values()) rl::fail("the sum is wrong");
    const size_t enough = 2 * data.size() / size * (size - 1);
    if (sent > enough) rl::fail("the sum is right, but it took {} floats where {} are enough", sent, enough);
    world.group().barrier();
    if (world.is_main()) fmt::print("Solved: each rank sent {} floats to sum {}.\n", sent, data.size());
  };
  rl::Flags flags("Checks the exercise in all_reduce/exercise.cpp.");
  return rl::launch(flags, argc, argv, check, {[] { return 4; }});
}
