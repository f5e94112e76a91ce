// Writes a small model's weights, and its gradients as "LOSS.STEP.PARAMETER" for several ways to write a
// loss. A step has five samples, so the ranks' shares are unequal.
#include <ringlet/ringlet.hpp>

using namespace ringlet;

namespace {

struct Net : Module {
  Linear& hidden = add<Linear>("hidden", 16, 6, Bias::no);
  BatchNorm2d& norm = add<BatchNorm2d>("norm", 6);
  Linear& head = add<Linear>("head", 6, 10);
  Tensor forward(const Tensor& x) override { return head(norm(hidden(flatten(x)), Activation::gelu)); }
};

struct Loss {
  std::string name;
  // `before` is the batch of the step before, or at first the same one.
  std::function<Tensor(const Batch& batch, const Batch& before)> of;
};

std::vector<Loss> losses(Net& net) {
  const auto plain = [&](const Batch& batch) { return cross_entropy(net(batch.inputs), batch.targets); };
  const auto counted = [&](const Batch& batch) {
    return cross_entropy(net(batch.inputs), batch.targets, batch.global_count);
  };
  const auto penalty = [&] { return 0.1F * sum(net.head.weight * net.head.weight); };
  const auto squares = [&](const Tensor& inputs) {
    const Tensor y = net(inputs);
    return y * y;
  };
  return {
      {"plain", [=](const Batch& batch, const Batch&) { return plain(batch); }},
      {"counted", [=](const Batch& batch, const Batch&) { return counted(batch); }},
      {"composed",
       [=](const Batch& batch, const Batch&) { return 0.5F * plain(batch) + mean(squares(batch.inputs)); }},
      {"penalty", [=](const Batch& batch, const Batch&) { return plain(batch) + penalty(); }},
      {"counted_penalty", [=](const Batch& batch, const Batch&) { return penalty() + counted(batch); }},
      {"counted_less_mean",
       [=](const Batch& batch, const Batch&) { return counted(batch) - mean(squares(batch.inputs)); }},
      {"by_hand",
       [=](const Batch& batch, const Batch&) { return sum(squares(batch.inputs)) / batch.global_count; }},
      {"made_on_the_host",
       [=](const Batch& batch, const Batch&) {
         return mean(squares(Tensor::from(batch.inputs.values(), batch.inputs.shape())));
       }},
      {"two_batches", [=](const Batch& batch, const Batch& before) { return plain(before) + plain(batch); }},
      {"smoothed", [&](const Batch& batch,
                       const Batch&) { return cross_entropy(net(batch.inputs), batch.targets, {}, 0.2F); }},
  };
}

}  // namespace

int main(int argc, char** argv) {
  std::string data, out;
  Flags flags;
  flags.text("--data", data, "Digits of 4 × 4 pixels");
  flags.text("--out", out, "The file to write");
  return launch(flags, argc, argv, [&](World& world) {
    Net net;
    net.synchronize_batch_norm(&world.group());
    DataParallel parallel(net, world, {.bucket_mb = 0});
    std::vector<NamedTensor> results = net.named_parameters();
    const auto keep_gradients = [&](const std::string& loss, int step) {
      for (const auto& [name, parameter] : net.named_parameters()) {
        results.push_back({fmt::format("{}.{}.{}", loss, step, name), parameter.grad().clone()});
        parameter.clear_grad();
      }
    };

    const Dataset digits = load_mnist(data).train;
    Loader loader(digits, world, {.batch_size = 5, .shuffle = false, .global_batch = 5});
    Batch before;
    for (int step = 0; const Batch& batch : loader.epoch(0)) {
      for (const Loss& loss : losses(net)) {
        loss.of(batch, step == 0 ? batch : before).backward();
        keep_gradients(loss.name, step);
      }
      before = batch;
      ++step;
    }

    // Fixed statistics, so that small batches add up to a large one.
    net.norm.running.mean.assign(std::vector<float>(6, 0));
    net.norm.running.variance.assign(std::vector<float>(6, 1));
    net.eval();
    Loader small(digits, world, {.batch_size = 1, .shuffle = false, .global_batch = 5});
    for (int step = 0; const Batch& batch : small.epoch(0)) {
      const Tensor loss = cross_entropy(net(batch.inputs), batch.targets);
      if (batch.ends_step) {
        loss.backward();
        keep_gradients("accumulated", step++);
      } else {
        const auto quiet = parallel.no_sync();
        loss.backward();
      }
    }
    if (world.is_main()) write_safetensors(out, results);
  });
}
