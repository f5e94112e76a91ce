// A least-squares GAN on MNIST, with one generator and two discriminators. It shows what DataParallel allows:
// several models on groups of their own, two forward passes before one backward, and freezing for one pass.
#include <png.h>

#include <cmath>
#include <numeric>

#include <ringlet/ringlet.hpp>

namespace rl = ringlet;

namespace {

constexpr int64_t kNoise = 32, kSide = 28, kPixels = kSide * kSide, kGrid = 8;

rl::Tensor leaky_relu(const rl::Tensor& x) { return 0.2F * x + 0.8F * rl::relu(x); }

// BatchNorm keeps the samples of a batch apart. Without it, they all become one picture.
struct Generator : rl::Module {
  rl::Linear& first = add<rl::Linear>("first", kNoise, 128, rl::Bias::no);
  rl::BatchNorm2d& first_norm = add<rl::BatchNorm2d>("first_norm", 128);
  rl::Linear& second = add<rl::Linear>("second", 128, 256, rl::Bias::no);
  rl::BatchNorm2d& second_norm = add<rl::BatchNorm2d>("second_norm", 256);
  rl::Linear& pixels = add<rl::Linear>("pixels", 256, kPixels);
  rl::Tensor forward(const rl::Tensor& noise) override {
    const rl::Tensor hidden = leaky_relu(second_norm(second(leaky_relu(first_norm(first(noise))))));
    return rl::reshape(pixels(hidden, rl::Activation::sigmoid), {noise.size(0), 1, kSide, kSide});
  }
};

// It judges the whole picture.
struct DenseCritic : rl::Module {
  rl::Linear& first = add<rl::Linear>("first", kPixels, 256);
  rl::Linear& second = add<rl::Linear>("second", 256, 64);
  rl::Linear& verdict = add<rl::Linear>("verdict", 64, 1);
  rl::Tensor forward(const rl::Tensor& x) override {
    return verdict(leaky_relu(second(leaky_relu(first(rl::flatten(x))))));
  }
};

// It judges the strokes.
struct ConvCritic : rl::Module {
  rl::Conv2d& first = add<rl::Conv2d>("first", 1, 16, 4, rl::ConvOptions{.stride = 2, .padding = 1});
  rl::Conv2d& second = add<rl::Conv2d>("second", 16, 16, 4, rl::ConvOptions{.stride = 2, .padding = 1});
  rl::Linear& verdict = add<rl::Linear>("verdict", 16 * 7 * 7, 1);
  rl::Tensor forward(const rl::Tensor& x) override {
    return verdict(rl::flatten(leaky_relu(second(leaky_relu(first(x))))));
  }
};

std::shared_ptr<rl::ProcessGroup> new_group_of_all(rl::World& world) {
  std::vector<int> ranks(world.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return world.group().subgroup(ranks);
}

// A model with its own process group and optimizer.
template <class Model>
struct Player {
  Player(rl::World& world, double lr)
      : group(new_group_of_all(world)), optimizer(model.parameters(), {.lr = lr, .beta1 = 0.5}) {
    model.synchronize_batch_norm(group.get());
  }

  Model model;
  std::shared_ptr<rl::ProcessGroup> group;
  rl::DataParallel parallel{model, *group};
  rl::Adam optimizer;
};

// Rank r holds rows r, r + ranks, and so on of a step's noise, as it does of the real batch.
rl::Tensor noise(int64_t step, int64_t rows, int rank, int ranks) {
  std::vector<float> values;
  for (int64_t row = 0; row < rows; ++row) {
    rl::Random random({static_cast<uint64_t>(step), static_cast<uint64_t>(rank + row * ranks)});
    for (int i = 0; i < kNoise; ++i) values.push_back(static_cast<float>(random.normal()));
  }
  return rl::Tensor::from(values, {rows, kNoise});
}

void write_samples(Generator& generator, const std::string& path) {
  const rl::NoGrad no_grad;
  generator.eval();
  const std::vector<float> samples = generator(noise(-1, kGrid * kGrid, 0, 1)).values();
  generator.train();
  std::vector<uint8_t> sheet;
  for (int64_t y = 0; y < kGrid * kSide; ++y) {
    for (int64_t x = 0; x < kGrid * kSide; ++x) {
      const int64_t sample = y / kSide * kGrid + x / kSide;
      sheet.push_back(
          static_cast<uint8_t>(std::lround(255 * samples[(sample * kSide + y % kSide) * kSide + x % kSide])));
    }
  }
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = kGrid * kSide,
                  .height = kGrid * kSide,
                  .format = PNG_FORMAT_GRAY};
  if (png_image_write_to_file(&image, path.c_str(), 0, sheet.data(), 0, nullptr) == 0) {
    rl::fail("cannot write {}: {}", path, static_cast<const char*>(image.message));
  }
}

void train(rl::World& world, const std::string& data, int epochs, int64_t batch_size,
           const std::string& png) {
  rl::Loader loader(rl::load_mnist(data).train, world, {.batch_size = batch_size});
  Player<Generator> generator(world, 0.002);
  Player<DenseCritic> dense(world, 0.0003);
  Player<ConvCritic> conv(world, 0.0003);

  int64_t step = 0;
  for (int epoch = 0; epoch < epochs; ++epoch) {
    rl::Tensor last_loss;
    for (const rl::Batch& batch : loader.epoch(epoch)) {
      const int64_t rows = batch.inputs.size(0);
      const auto distance_from = [&](float verdict, const rl::Tensor& images) {
        const rl::Tensor wanted = rl::Tensor::full({rows, 1}, verdict);
        return rl::mse_loss(dense.model(images), wanted) + rl::mse_loss(conv.model(images), wanted);
      };
      for (rl::Adam* optimizer : {&generator.optimizer, &dense.optimizer, &conv.optimizer}) {
        optimizer->zero_grad();
      }
      const rl::Tensor fakes = generator.model(noise(step++, rows, world.rank(), world.size()));

      (distance_from(1, batch.inputs) + distance_from(0, fakes.detach())).backward();
      dense.optimizer.step();
      conv.optimizer.step();

      // While the critics are frozen, they compute and send no gradients of their own.
      dense.model.set_trainable(false);
      conv.model.set_trainable(false);
      const rl::Tensor loss = distance_from(1, fakes);
      loss.backward();
      last_loss = loss.detach() * batch.share.fraction;
      generator.optimizer.step();
      dense.model.set_trainable(true);
      conv.model.set_trainable(true);
    }
    world.group().all_reduce(last_loss);
    if (!world.is_main()) continue;
    write_samples(generator.model, png);
    fmt::print("Epoch {}/{}: generator loss {:.5f}; samples are in {}\n", epoch + 1, epochs, last_loss.item(),
               png);
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::string data = "datasets", png = "samples.png";
  int epochs = 10;
  int64_t batch_size = 32;
  rl::Flags flags("Trains a GAN with two discriminators on MNIST, and draws its samples.");
  flags.text("--data", data, "The folder of MNIST");
  flags.number("--epochs", epochs, "Passes over the data", {1});
  flags.number("--batch-size", batch_size, "Samples in one rank's batch", {1, 1e6});
  flags.text("--png", png, "Where the samples go, after each epoch");
  return rl::launch(flags, argc, argv,
                    [&](rl::World& world) { train(world, data, epochs, batch_size, png); });
}
