// Runs each op and layer on the tensors of FOLDER/data, and writes its result and gradients to FOLDER/result.
// tests/parity/test_ops.py has the same list in PyTorch.
#include <cmath>
#include <map>

#include <ringlet/ringlet.hpp>

using namespace ringlet;

namespace {

class Probe {
 public:
  explicit Probe(const std::string& path) {
    for (const auto& [name, stored] : read_tensor_file(path).tensors) {
      const DType dtype = stored.type == StoredType::f32       ? DType::f32
                          : stored.type == StoredType::boolean ? DType::u8
                                                               : DType::i32;
      stored.copy_to(inputs_[name] =
                         Tensor::empty(Shape(stored.shape), dtype).set_requires_grad(dtype == DType::f32));
    }
  }

  const Tensor& operator[](const char* name) const { return inputs_.at(name); }

  void operator()(const std::string& name, const Tensor& y) {
    results.push_back({name + "/y", to(y.detach(), DType::f32)});
    if (!y.requires_grad()) return;
    std::vector<float> upstream(y.count());
    for (size_t i = 0; i < upstream.size(); ++i) upstream[i] = static_cast<float>(i * i % 17) / 8 - 0.75F;
    sum(y * Tensor::from(upstream, y.shape())).backward();
    for (const auto& [input, tensor] : inputs_) keep_gradient(name + "/d" + input, tensor);
  }

  void operator()(const std::string& name, Module& layer, const Tensor& y) {
    (*this)(name, y);
    for (const auto& [key, parameter] : layer.named_parameters()) {
      results.push_back({name + ":" + key, parameter});
      keep_gradient(name + "/d" + key, parameter);
    }
  }

  std::vector<NamedTensor> results;

 private:
  void keep_gradient(const std::string& name, const Tensor& tensor) {
    if (tensor.grad().defined()) results.push_back({name, tensor.grad().clone()});
    tensor.clear_grad();
  }

  std::map<std::string, Tensor> inputs_;
};

void views_and_copies(Probe& p) {
  const Tensor x = p["x"], image = p["image"], ids = p["ids"];
  p("reshape", reshape(image, {2, -1, 3}));
  p("eight dimensions", permute(reshape(image, {1, 2, 3, 2, 1, 7, 3, 3}), {7, 0, 5, 2, 1, 3, 6, 4}) * 2);
  p("slice", slice(image, -1, -8, 100, 3));
  p("squeeze", squeeze(unsqueeze(slice(x, 1, 2, 3), -1)));
  p("expand", expand(slice(x, 1, 0, 1), {2, -1, 3, -1}));
  p("cat", cat({image, 2 * slice(image, 1, 0, 0), slice(image, 1, 1)}, -3));
  p("stack", stack({x, exp(x)}, -1));
  p("split", split(x, {2, 3}, -1)[1] * split(x, 3, 2)[0]);
  p("chunk", chunk(image, 4, 3)[2]);
  p("pad", pad(image, {1, -2, 0, 3}, Padding::constant, 1.5F));
  p("pad reflect", pad(image, {1, 2, 3, 0}, Padding::reflect));
  p("pad replicate", pad(image, {1, 2, 3, 0}, Padding::replicate));
  p("pad circular", pad(image, {1, 2, 3, 0}, Padding::circular));
  p("flip", flip(image, {1, -1}));
  p("roll", roll(image, {-9, 2}, {2, 3}));
  p("repeat_interleave", repeat_interleave(x, 3, 1));
  p("gather", gather(x, 2, unsqueeze(ids, 0)));
  p("gather pictures", gather(image, 1, expand(unsqueeze(unsqueeze(ids, 0), 0), {2, 2, -1, -1})));
  p("index_select", index_select(image, 2, select(ids, 0, 1)));
  p("embedding", embedding(p["matrix"], reshape(ids, {2, 2, 3})));
  p("triangles", tril(x, -1) + 2 * triu(x, 2));
}

void arithmetic(Probe& p) {
  const Tensor x = p["x"], row = p["row"], positive = abs(x.detach()) + 0.5, ids = p["ids"];
  p("broadcast", (x - row) / (2 + sigmoid(slice(x, 2, 0, 1))) * unsqueeze(slice(row, 0, 0, 4), 1));
  p("comparisons", (x > row) + 2 * (x <= 0) + 4 * ((x < 1) & !(row >= 0)) + 8 * ((x == x) | (x != row)));
  p("integers", where(ids == 2, -ids, ids * 3 + arange(3)) - 1);
  p("where", where(x > 0, row, x * x));
  p("masked_fill", masked_fill(x, row < 0, -2.5));
  p("maximum", maximum(x, row) + minimum(relu(x), 0));
  p("clamp", clamp(x, -0.5, 1));
  p("pow", pow(x, 2) + pow(x, 3) + pow(x * x + 1, -1.3F) + pow(positive, x));
  p("roots and logs", sqrt(x * x + 1) + rsqrt(x * x + 1) + log(abs(x)));
  p("waves", sin(30 * x) + cos(30 * x) + tanh(x));
  p("activations",
    silu(3 * x) + leaky_relu(x, 0.2F) + hardswish(3 * x) + hardsigmoid(3 * x) + softplus(15 * x));
}

void reductions_and_products(Probe& p) {
  const Tensor x = p["x"], image = p["image"], matrix = p["matrix"], row = p["row"];
  p("sum", sum(image, {0, -1}));
  p("mean", mean(image, {1, 2}, true));
  p("var", var(image, {0, 2}) + var(image, {0, 2}, 0));
  p("amax", amax(relu(image) * (image < 0.3), {2, 3}) + amin(image, {2, 3}));
  p("argmax", argmax(floor(image), -2) + argmax(image));
  p("logsumexp", logsumexp(image * 40, {1, 3}));
  p("softmax", softmax(masked_fill(x, row < 0, -INFINITY), -1));
  p("log_softmax", log_softmax(image, 1));
  p("normalize", normalize(x));
  p("matmul", matmul(x, transpose(x, 1, 2)));
  p("matmul broadcast", matmul(unsqueeze(x, 1), slice(select(image, 0, 1), 1, 0, 5)));
  p("matmul vectors",
    matmul(row, matmul(matmul(matrix, transpose(matrix, 0, 1)), row)) + matmul(row, transpose(x, 1, 2)));
  p("linear on four dimensions", linear(image, slice(select(select(image, 0, 0), 0, 0), 0, 0, 5), row));
}

void pictures(Probe& p) {
  const Tensor image = p["image"];
  // A graph serves one backward pass, so each case takes its views afresh.
  const auto signal = [&] { return select(image, 2, 0); };
  p("avg_pool2d", avg_pool2d(image, {.kernel = {3, 2}, .stride = {1, 2}, .padding = 1}));
  p("pools of a signal",
    max_pool1d(signal(), {3}) + avg_pool1d(signal(), {3}) + adaptive_avg_pool1d(signal(), 3));
  p("adaptive_avg_pool2d", adaptive_avg_pool2d(image, {3, 11}));
  p("adaptive_max_pool2d", adaptive_max_pool2d(image, {4, 3}));
  p("nearest", interpolate(image, {.size = {10, 4}}));
  p("nearest by a factor", interpolate(image, {.scale_factor = 1.5}));
  p("bilinear", interpolate(image, {.size = {5, 20}, .mode = Resampling::bilinear}));
  p("bilinear by a factor", interpolate(image, {.scale_factor = 1.5, .mode = Resampling::bilinear}));
  p("bilinear with corners",
    interpolate(image, {.scale_factor = 2, .mode = Resampling::bilinear, .align_corners = true}));

  Conv2d conv(6, 4, {2, 3}, {.stride = {2, 1}, .padding = {0, 2}, .groups = 2, .dilation = {1, 2}});
  p("Conv2d", conv, conv(flip(image, 3)));
  Conv1d conv1(6, 9, 3, {.stride = 2, .padding = 2, .groups = 3, .dilation = 2});
  p("Conv1d", conv1, conv1(signal()));
  ConvTranspose2d grow(6, 4, 3, {.stride = 2, .padding = 1, .groups = 2}, Bias::yes, {1, 0});
  p("ConvTranspose2d", grow, grow(image));
  p("conv_transpose1d",
    conv_transpose1d(signal(), reshape(select(signal(), 0, 0), {6, 3, 3}), {}, {.stride = 2}, 1));
  GroupNorm groups(2, 6);
  groups.weight.copy_from(arange(6) - 1.5);
  p("GroupNorm", groups, groups(image + 100));
  BatchNorm1d norm(6);
  p("BatchNorm1d", norm, norm(signal()));
}

void sequences(Probe& p) {
  const Tensor image = p["image"], x = p["x"];
  const auto keys = [&] { return slice(image, 1, 0, 2); };
  const auto values = [&] { return slice(image, 1, 2, 4); };
  p("attention", scaled_dot_product_attention(image, keys(), values(), {.scale = 0.2F}));
  p("causal attention", scaled_dot_product_attention(image, keys(), values(), {.is_causal = true}));
  p("masked attention", scaled_dot_product_attention(image, keys(), values(), {.mask = p["sees"]}));
  p("cross attention",
    scaled_dot_product_attention(x, slice(x, 1, 1), exp(slice(x, 1, 1)), {.mask = slice(p["row"], 0, 2)}));
  p("rms_norm", rms_norm(x, p["row"], 1e-6F));
  LSTM lstm(5, 3, {.num_layers = 2, .bidirectional = true});
  const Tensor start = reshape(slice(reshape(image, -1), 0, 0, 48), {4, 4, 3});
  const auto [output, state] = lstm.run(x, {start, -start});
  p("LSTM", lstm, cat({reshape(output, -1), reshape(state.h + 2 * state.c, -1)}));
  MultiheadAttention attention(9, 3, {.batch_first = true});
  const Tensor tokens = select(image, 1, 0), memory = select(image, 1, 1);
  const Tensor padding = unsqueeze(arange(2), 1) + arange(7) > 5;
  p("MultiheadAttention", attention,
    attention(tokens) + attention(tokens, memory, memory, {.key_padding_mask = padding}));
}

void losses(Probe& p) {
  const Tensor x = p["x"], weight = abs(p["row"].detach()), ids = p["ids"];
  const auto logits = [&] { return permute(x, {1, 2, 0}); };
  const Tensor soft = softmax(flip(logits().detach(), 0), 1), gaps = masked_fill(ids, ids == 1, -100);
  p("cross_entropy", cross_entropy(logits(), ids));
  p("ignored by default", cross_entropy(logits(), gaps));
  p("weighted", cross_entropy(logits(), ids, {.weight = weight, .ignore_index = 2, .label_smoothing = 0.1F}));
  p("unreduced", cross_entropy(logits(), gaps, {.weight = weight, .reduction = Reduction::none}));
  p("soft targets", cross_entropy(logits(), soft) +
                        cross_entropy(logits(), soft, {.weight = weight, .label_smoothing = 0.2F}));
  const Tensor chances = sigmoid(flip(x.detach(), 2));
  p("binary", binary_cross_entropy_with_logits(40 * x, chances, Reduction::none, weight) +
                  binary_cross_entropy_with_logits(x, chances));
  p("l1 and mse", l1_loss(x, chances) + mse_loss(x, chances, Reduction::sum));
}

}  // namespace

int main(int argc, char** argv) {
  std::string folder;
  Flags flags;
  flags.text("--folder", folder, "Where the files are");
  return launch(flags, argc, argv, [&](World&) {
    Probe probe(folder + "/data");
    for (const auto family :
         {views_and_copies, arithmetic, reductions_and_products, pictures, sequences, losses})
      family(probe);
    write_safetensors(folder + "/result", probe.results);
  });
}
