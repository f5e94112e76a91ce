#include <doctest/doctest.h>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/layers/layers.hpp>
#include <ringlet/train/checkpoint.hpp>
#include <tests/support/on_cpu.hpp>
#include <tests/support/scratch_folder.hpp>

using namespace ringlet;

namespace {

struct Net : Module {
  Conv2d& conv = add<Conv2d>("conv", 2, 3, 2);
  BatchNorm2d& norm = add<BatchNorm2d>("norm", 3);
};

struct Training {
  Net model;
  Adam optimizer{model.parameters()};

  void step(uint64_t key) {
    optimizer.zero_grad();
    const Tensor y = model.norm(model.conv(Random({key}).normal_tensor({4, 2, 3, 3})), Activation::relu);
    sum(y * y).backward();
    optimizer.step();
  }
};

struct SavedRun : OnCpu {
  ScratchFolder folder;
  std::string path = folder / "checkpoint";
  Training saved;

  SavedRun() {
    saved.step(1);
    save_checkpoint(path, saved.model, saved.optimizer, {.step = 7, .best_merit = 0.1 + 0.2},
                    {{"--lr", "0.5"}}, {});
  }
};

}  // namespace

TEST_CASE_FIXTURE(SavedRun, "a restored run takes the very same next step") {
  const Checkpoint checkpoint(path);
  CHECK(checkpoint.progress().step == 7);
  CHECK(checkpoint.progress().best_merit == 0.1 + 0.2);
  CHECK(checkpoint.settings() == Metadata{{"--lr", "0.5"}});

  Training restored;
  checkpoint.restore(restored.model, restored.optimizer);
  for (Training* training : {&saved, &restored}) training->step(2);
  CHECK(restored.model.conv.weight.values() == saved.model.conv.weight.values());
  CHECK(restored.model.norm.running.variance.values() == saved.model.norm.running.variance.values());
}

TEST_CASE_FIXTURE(SavedRun, "a flipped bit or a cut, anywhere, is detected") {
  const std::string whole = read_file(path);
  Random random({3});
  for (int round = 0; round < 200; ++round) {
    std::string damaged = whole;
    const int64_t place = random.below(std::ssize(whole));
    if (round % 4 == 0) {
      damaged.resize(place);
    } else {
      damaged[place] = static_cast<char>(damaged[place] ^ (1 << random.below(8)));
    }
    CAPTURE(place);
    CHECK_THROWS_AS(Checkpoint{folder.write("damaged", damaged)}, InputError);
  }
}

TEST_CASE_FIXTURE(SavedRun, "another optimizer's state is refused") {
  Net model;
  CHECK_THROWS_WITH_AS(Checkpoint(path).restore(model, Sgd(model.parameters())),
                       doctest::Contains("optimizer.exp_avg.conv.bias, which this run lacks"), InputError);
}
