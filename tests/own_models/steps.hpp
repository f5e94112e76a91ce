// Trains a model on the tensors "0", "1", … of FOLDER/data, and saves it as FOLDER/before and FOLDER/after.
#pragma once

#include <ringlet/ringlet.hpp>

namespace rl = ringlet;

// loss(model, batch, world)
template <class MakeModel, class Loss>
int train_steps(int argc, char** argv, MakeModel make_model, Loss loss) {
  std::string folder;
  rl::Flags flags;
  flags.text("--folder", folder, "Where the files are");
  return rl::launch(flags, argc, argv, [&](rl::World& world) {
    std::vector<rl::Tensor> data;
    for (const auto& [name, stored] : rl::read_tensor_file(folder + "/data").tensors) {
      const rl::DType dtype = stored.type == rl::StoredType::f32 ? rl::DType::f32 : rl::DType::i32;
      stored.copy_to(data.emplace_back(rl::Tensor::empty(rl::Shape(stored.shape), dtype)));
    }
    auto&& model = make_model();
    const rl::DataParallel parallel(model, world, {.bucket_mb = 0});
    rl::Sgd optimizer(model.parameters(), {.lr = 0.05, .momentum = 0.9F});
    rl::save_weights(model, folder + "/before");
    rl::Loader loader(data, world, {.batch_size = 5, .shuffle = false, .global_batch = 5});
    for (const rl::Batch& batch : loader.epoch(0)) {
      optimizer.zero_grad();
      loss(model, batch, world).backward();
      optimizer.step();
    }
    rl::save_weights(model, folder + "/after");
  });
}
