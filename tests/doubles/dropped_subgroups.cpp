// A job of two ranks that drop their subgroups at different times and in different orders.
#include <ringlet/core/error.hpp>
#include <ringlet/train/launch.hpp>

int main(int argc, char** argv) {
  using namespace ringlet;
  Flags flags;
  return launch(flags, argc, argv, [](World& world) {
    ProcessGroup& all = world.group();
    std::shared_ptr<ProcessGroup> groups[] = {all.subgroup({0, 1}), all.subgroup({1, 0})};
    const Tensor sum = Tensor::full({1}, 1);
    for (const auto& group : groups) group->all_reduce(sum);
    groups[world.rank()].reset();
    all.all_reduce(sum);
    if (world.rank() == 0) fmt::print("{}\n", sum.values()[0]);
  });
}
