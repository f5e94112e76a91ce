// A whole data-parallel trainer, which docs/tour.md follows line by line.
#include <ringlet/ringlet.hpp>

namespace rl = ringlet;

struct Net : rl::Module {
  rl::Linear& first = add<rl::Linear>("first", 28 * 28, 64);
  rl::Linear& second = add<rl::Linear>("second", 64, 64);
  rl::Linear& head = add<rl::Linear>("head", 64, 10);

  rl::Tensor forward(const rl::Tensor& images) override {
    return head(rl::relu(second(rl::relu(first(rl::flatten(images))))));
  }
};

int main(int argc, char** argv) {
  int64_t global_batch = 64;
  double lr = 0.1, bucket_mb = 25;
  rl::Flags flags("Trains a small network on MNIST for one epoch.");
  flags.number("--global-batch", global_batch, "Samples in a step, on all ranks together", {1, 1e6});
  flags.number("--lr", lr, "Learning rate", {0, 1e6});
  flags.number("--bucket-mb", bucket_mb, "MiB of gradients in one all-reduce", {0, 1e6});

  // 0. Launch: from here on, every rank runs the same code.
  return rl::launch(flags, argc, argv, [&](rl::World& world) {
    const rl::DataSplits mnist = rl::read_mnist_or_stand_in();
    for (const std::string& notice : mnist.notices) {
      if (world.is_main()) fmt::print("{}\n", notice);
    }
    Net model;
    const rl::DataParallel parallel(model, world, {.bucket_mb = bucket_mb});
    rl::Sgd optimizer(model.parameters(), {.lr = lr});
    rl::Loader train(mnist.train, world, {.batch_size = global_batch, .global_batch = global_batch});

    int64_t step = 0;
    for (const rl::Batch& batch : train.epoch(0)) {  // 1. Shard
      optimizer.zero_grad();
      const rl::Tensor loss = rl::cross_entropy(model(batch.inputs), batch.targets);  // 2. Forward
      loss.backward();   // 3. Backward, which fills 4. the buckets, which go round 5. the ring
      optimizer.step();  // 6. Update

      if (step++ % 200 != 0) continue;
      const rl::Tensor global_loss = loss.detach() * batch.share.fraction;
      world.group().all_reduce(global_loss);
      if (world.is_main()) fmt::print("step {}: loss {:.4f}\n", step, global_loss.item());
    }

    const rl::NoGrad no_grad;
    rl::Loader test(mnist.test, world, {.batch_size = 500});
    rl::Tensor hits = rl::Tensor::zeros({2});
    for (const rl::Batch& batch : test.epoch(0)) {
      hits = hits + rl::count_hits(model(batch.inputs), batch.targets);
    }
    world.group().all_reduce(hits);
    if (world.is_main()) fmt::print("Accuracy: {:.0f}/{}\n", hits.values()[0], mnist.test.size());
  });
}
