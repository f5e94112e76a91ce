#include <doctest/doctest.h>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/layers/layers.hpp>
#include <ringlet/train/checkpoint.hpp>
#include <ringlet/train/optimizers.hpp>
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
    save_checkpoint(path, {saved.model, saved.optimizer}, {.step = 7, .best_merit = 0.1 + 0.2},
                    {{"rule", "0.5"}});
  }
};

}  // namespace

TEST_CASE_FIXTURE(SavedRun, "a restored run takes the very same next step") {
  const Checkpoint checkpoint(path);
  CHECK(checkpoint.progress().step == 7);
  CHECK(checkpoint.progress().best_merit == 0.1 + 0.2);
  CHECK(checkpoint.metadata().at("rule") == "0.5");

  Training restored;
  checkpoint.restore({restored.model, restored.optimizer});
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

TEST_CASE_FIXTURE(SavedRun, "no flipped bit in the format's key turns a checkpoint into bare weights") {
  const std::string whole = read_file(path), key = kFormatKey;
  for (size_t bit = 0; bit < 8 * key.size(); ++bit) {
    std::string damaged = whole;
    char& byte = damaged[whole.find(key) + bit / 8];
    byte = static_cast<char>(byte ^ (1 << bit % 8));
    CHECK_THROWS_AS(is_checkpoint(folder.write("damaged", damaged)), InputError);
  }
}

TEST_CASE_FIXTURE(SavedRun, "state follows a parameter's name, whatever its place and though it is frozen") {
  Net model;
  model.conv.set_trainable(false);
  Adam optimizer({model.norm.bias, model.conv.bias, model.norm.weight, model.conv.weight});
  Checkpoint(path).restore({model, optimizer});
  const auto by_name = [](const std::vector<NamedTensor>& state) {
    std::map<std::string, std::vector<float>> values;
    for (const auto& [name, tensor] : state) values[name] = tensor.values();
    return values;
  };
  const auto restored = by_name(optimizer.state(model));
  CHECK(restored.at("step.conv.weight") == std::vector<float>{1});
  CHECK(restored == by_name(saved.optimizer.state(saved.model)));
}
