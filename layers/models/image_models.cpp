#include <ringlet/layers/models/image_models.hpp>

#include <array>
#include <cmath>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/profile.hpp>
#include <ringlet/core/random.hpp>
#include <ringlet/layers/layers.hpp>

namespace ringlet {
namespace {

constexpr Activation kRelu = Activation::relu;

int64_t pixel_values(const ImageModelShape& shape) { return shape.channels * shape.height * shape.width; }

int64_t cnn_features(const ImageModelShape& shape) { return 64 * (shape.height / 4) * (shape.width / 4); }
int64_t fast_features(const ImageModelShape& shape) {
  return 32 * ((shape.height + 3) / 4) * ((shape.width + 3) / 4);
}

// ---- The small MNIST models

struct LinearModel : Module {
  explicit LinearModel(const ImageModelShape& shape)
      : fc(add<Linear>("fc", pixel_values(shape), shape.classes)) {}
  Tensor forward(const Tensor& x) override { return fc(flatten(x)); }

  Linear& fc;
};

struct Mlp : Module {
  explicit Mlp(const ImageModelShape& shape)
      : fc1(add<Linear>("fc1", pixel_values(shape), 512)), fc2(add<Linear>("fc2", 512, shape.classes)) {}
  Tensor forward(const Tensor& x) override { return fc2(fc1(flatten(x), kRelu)); }

  Linear& fc1;
  Linear& fc2;
};

struct Cnn : Module {
  explicit Cnn(const ImageModelShape& shape)
      : conv1(add<Conv2d>("conv1", shape.channels, 32, 3, ConvOptions{.padding = 1})),
        conv2(add<Conv2d>("conv2", 32, 64, 3, ConvOptions{.padding = 1})),
        fc1(add<Linear>("fc1", cnn_features(shape), 128)),
        fc2(add<Linear>("fc2", 128, shape.classes)) {}

  // ReLU and max pooling commute, and after the pooling there is a quarter as much to do.
  Tensor forward(const Tensor& x) override {
    const Tensor features = relu(max_pool2d(conv2(relu(max_pool2d(conv1(x))))));
    return fc2(fc1(flatten(features), kRelu));
  }

  Conv2d& conv1;
  Conv2d& conv2;
  Linear& fc1;
  Linear& fc2;
};

// ---- Parts of the two deep models

// A convolution that keeps the image's size but for its stride. The BatchNorm after it stands in for a bias.
struct PlainConv : Conv2d {
  PlainConv(int64_t in, int64_t out, int kernel, int stride, int groups = 1)
      : Conv2d(in, out, kernel, {stride, kernel / 2, groups}, Bias::no) {
    const double deviation = std::sqrt(2.0 / static_cast<double>(out * kernel * kernel));
    weight.copy_from(default_random().normal_tensor(weight.shape(), deviation));
  }
};

// Convolution, BatchNorm and ReLU, any number of times, numbered as a PyTorch Sequential numbers them.
class ConvUnits : public Module {
 public:
  explicit ConvUnits(Activation activation = kRelu) : activation_(activation) {}

  void append(int64_t in, int64_t out, int kernel, int stride, int groups = 1) {
    const size_t first = 3 * units_.size();
    auto& conv = add<PlainConv>(std::to_string(first), in, out, kernel, stride, groups);
    units_.emplace_back(&conv, &add<BatchNorm2d>(std::to_string(first + 1), out));
  }

  Tensor forward(const Tensor& x) override {
    Tensor y = x;
    for (const auto& [conv, norm] : units_) y = (*norm)((*conv)(y), activation_);
    return y;
  }

 private:
  Activation activation_;
  std::vector<std::pair<Conv2d*, BatchNorm2d*>> units_;
};

// ---- Little work that still reads 99% of MNIST

// Strides shrink the image without computing what pooling would drop. BatchNorm allows a high learning rate.
struct Fast : Module {
  explicit Fast(const ImageModelShape& shape)
      : features(add<ConvUnits>("features")),
        fc1(add<Linear>("fc1", fast_features(shape), 64, Bias::no)),
        bn(add<BatchNorm2d>("bn", 64)),
        fc2(add<Linear>("fc2", 64, shape.classes)) {
    features.append(shape.channels, 16, 5, 2);
    features.append(16, 16, 3, 2);
    features.append(16, 32, 3, 1);
  }
  Tensor forward(const Tensor& x) override { return fc2(bn(fc1(flatten(features(x))), kRelu)); }

  ConvUnits& features;
  Linear& fc1;
  BatchNorm2d& bn;
  Linear& fc2;
};

// ---- ResNet-18

struct ResidualBlock : Module {
  ResidualBlock(int64_t in, int64_t out, int stride)
      : conv1(add<PlainConv>("conv1", in, out, 3, stride)),
        bn1(add<BatchNorm2d>("bn1", out)),
        conv2(add<PlainConv>("conv2", out, out, 3, 1)),
        bn2(add<BatchNorm2d>("bn2", out)),
        downsample(add<ConvUnits>("downsample", Activation::none)) {
    if (stride > 1) downsample.append(in, out, 1, stride);
  }

  Tensor forward(const Tensor& x) override {
    const Tensor shortcut = downsample(x);
    return bn2(conv2(bn1(conv1(x), kRelu)), kRelu, shortcut);
  }

  Conv2d& conv1;
  BatchNorm2d& bn1;
  Conv2d& conv2;
  BatchNorm2d& bn2;
  ConvUnits& downsample;
};

struct ResNet18 : Module {
  explicit ResNet18(const ImageModelShape& shape)
      : conv1(add<PlainConv>("conv1", shape.channels, 64, 7, 2)), bn1(add<BatchNorm2d>("bn1", 64)) {
    int64_t width = 64;
    for (size_t index = 0; index < stages.size(); ++index) {
      const int stride = index == 0 ? 1 : 2;
      stages[index] = &add<Sequential>("layer" + std::to_string(index + 1));
      stages[index]->append<ResidualBlock>(width, width * stride, stride);
      width *= stride;
      stages[index]->append<ResidualBlock>(width, width, 1);
    }
    fc = &add<Linear>("fc", width, shape.classes);
  }

  Tensor forward(const Tensor& x) override {
    Tensor y = max_pool2d(bn1(conv1(x), kRelu), {.kernel = 3, .stride = 2, .padding = 1});
    for (Sequential* stage : stages) y = stage->forward(y);
    return fc->forward(global_average_pool(y));
  }

  Conv2d& conv1;
  BatchNorm2d& bn1;
  std::array<Sequential*, 4> stages{};
  Linear* fc = nullptr;
};

// ---- MobileNet V1

// The stem's width, then each block's.
using MobileNetWidths = std::array<int, 14>;
constexpr MobileNetWidths kFullWidths = {32,  64,  128, 128, 256, 256,  512,
                                         512, 512, 512, 512, 512, 1024, 1024};
constexpr MobileNetWidths kHalfFlopsWidths = {24,  48,  96,  80,  192, 200, 328,
                                              352, 368, 360, 328, 400, 736, 752};
constexpr std::array<int, 13> kBlockStrides = {1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1};

struct MobileNet : Module {
  MobileNet(const ImageModelShape& shape, const MobileNetWidths& widths) {
    stem.append(shape.channels, widths[0], 3, 2);
    for (size_t index = 0; index < kBlockStrides.size(); ++index) {
      const int in = widths[index];
      auto& block = features.append<ConvUnits>();
      block.append(in, in, 3, kBlockStrides[index], in);
      block.append(in, widths[index + 1], 1, 1);
    }
    const auto& head = classifier.append<Linear>(widths.back(), shape.classes);
    head.weight.copy_from(default_random().normal_tensor(head.weight.shape(), 0.01));
    head.bias.copy_from(Tensor::zeros(head.bias.shape()));
  }

  Tensor forward(const Tensor& x) override { return classifier(global_average_pool(features(stem(x)))); }

  ConvUnits& stem = add<ConvUnits>("conv1");
  Sequential& features = add<Sequential>("features");
  Sequential& classifier = add<Sequential>("classifier");
};

constexpr ImageModelKind kKinds[] = {
    {"resnet18", "conv1", "fc", "layer4.1.conv2", 512, nullptr, nullptr, 0, 20, 90},
    {"mobilenet", "conv1.0", "classifier.0", "features.12.3", 1024, nullptr, nullptr, 0, 24, 150},
    {"mobilenet_0.5flops", "conv1.0", "classifier.0", "features.12.3", 752, nullptr, nullptr, 0, 18, 110},
    {"fast", "features.0", "fc2", "features.6", 32, "fc1", fast_features, 64, 5, 14},
    {"cnn", "conv1", "fc2", "conv2", 64, "fc1", cnn_features, 128, 40, 60},
    {"mlp", nullptr, "fc2", "fc1", 512, "fc1", pixel_values, 512, 0, 0},
    {"linear", nullptr, "fc", "fc", 0, "fc", pixel_values, 0, 0, 0},
};

}  // namespace

std::span<const ImageModelKind> image_model_kinds() { return kKinds; }

const ImageModelKind& image_model_kind(const std::string& name) {
  for (const ImageModelKind& kind : kKinds) {
    if (name == kind.name) return kind;
  }
  fail<InputError>("there is no model '{}'", name);
}

std::unique_ptr<Module> make_image_model(const std::string& name, const ImageModelShape& shape) {
  if (name == "linear") return std::make_unique<LinearModel>(shape);
  if (name == "mlp") return std::make_unique<Mlp>(shape);
  if (name == "cnn") {
    if (shape.height < 4 || shape.width < 4) {
      fail<InputError>("the cnn needs images of at least 4×4 pixels, not {}×{}", shape.width, shape.height);
    }
    return std::make_unique<Cnn>(shape);
  }
  if (name == "fast") return std::make_unique<Fast>(shape);
  if (name == "resnet18") return std::make_unique<ResNet18>(shape);
  if (name == "mobilenet") return std::make_unique<MobileNet>(shape, kFullWidths);
  if (name == "mobilenet_0.5flops") return std::make_unique<MobileNet>(shape, kHalfFlopsWidths);
  fail<InputError>("there is no model '{}'", name);
}

// The ops count by the row, so a batch of no rows gives the answer without any work.
int64_t count_operations(Module& model, const ImageModelShape& shape) {
  const NoGrad no_grad;
  const bool was_training = model.training();
  Profiler profiler;
  model.eval();
  model(Tensor::empty({0, shape.channels, shape.height, shape.width}));
  model.train(was_training);
  int64_t total = 0;
  for (const Profiler::Interval& interval : profiler.collect()) total += interval.operations_per_row;
  return total;
}

}  // namespace ringlet
