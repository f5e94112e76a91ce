// A model and an op of your own, trained on any number of ranks. It reads MNIST from ./datasets.
#include <ringlet/ringlet.hpp>
namespace rl = ringlet;

// x · sigmoid(x). An op computes its result outside the graph, then records how gradients flow back.
rl::Tensor swish(const rl::Tensor& x) {
  const rl::Tensor gate = rl::sigmoid(x.detach());
  rl::Tensor y = x.detach() * gate;
  rl::record("swish", y, {x},
             [x, gate](const rl::Tensor& dy) { rl::add_gradient(x, dy * gate * (1 + x * (1 - gate))); });
  return y;
}

struct Net : rl::Module {
  rl::Linear& hidden = add<rl::Linear>("hidden", 28 * 28, 128);
  rl::Linear& output = add<rl::Linear>("output", 128, 10);
  rl::Tensor forward(const rl::Tensor& x) override { return output(swish(hidden(rl::flatten(x)))); }
};

int main(int argc, char** argv) {
  return rl::launch(argc, argv, [](rl::World& world) {
    const auto mnist = rl::load_mnist("datasets");
    rl::Loader train(mnist.train, world, {.batch_size = 32}), test(mnist.test, world, {.batch_size = 500});
    Net model;
    const rl::DataParallel parallel(model, world);
    rl::Adam optimizer(model.parameters(), {.lr = 0.001});
    for (int epoch = 0; epoch < 3; ++epoch) {
      for (const rl::Batch& batch : train.epoch(epoch)) {
        optimizer.zero_grad();
        rl::cross_entropy(model(batch.inputs), batch.targets).backward();
        optimizer.step();
      }
    }
    const rl::NoGrad no_grad;
    rl::Tensor hits = rl::Tensor::zeros({2});
    for (const rl::Batch& batch : test.epoch(0)) {
      hits = hits + rl::count_hits(model(batch.inputs), batch.targets);
    }
    world.group().all_reduce(hits);
    if (world.is_main()) fmt::print("Accuracy: {:.0f}/{}\n", hits.values()[0], mnist.test.size());
  });
}
