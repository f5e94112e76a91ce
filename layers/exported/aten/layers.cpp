// Normalization, dropout, attention and recurrent layers, whose weights may be absent and whose mode is a
// flag.
#include <ringlet/layers/exported/operators.hpp>

#include <ringlet/core/error.hpp>

namespace ringlet::exported::aten {
namespace {

Tensor given_or(const Call& c, Call::Name name, int64_t count, float usual) {
  return c.has(name) ? reshape(c.tensor(name), count) : full({count}, usual);
}

float drop_probability(const Call& c, Call::Name name) {
  const float probability = c.number(name);
  return c.flag("train") ? probability : 0;
}

// One direction of one layer.
struct Cell {
  Tensor weight_ih, weight_hh, bias_ih, bias_hh;
  Tensor h, c;  // a GRU has no c

  void step(const Tensor& from_input) {
    const Tensor from_state = linear(h, weight_hh, bias_hh);
    if (c.defined()) {
      const std::vector<Tensor> gates = chunk(from_input + from_state, 4, 1);
      c = multiply_add(sigmoid(gates.at(1)), c, sigmoid(gates.at(0)) * tanh(gates.at(2)));
      h = sigmoid(gates.at(3)) * tanh(c);
      return;
    }
    const std::vector<Tensor> a = chunk(from_input, 3, 1), b = chunk(from_state, 3, 1);
    const Tensor candidate = tanh(multiply_add(sigmoid(a.at(0) + b.at(0)), b.at(2), a.at(2)));
    h = multiply_add(sigmoid(a.at(1) + b.at(1)), h - candidate, candidate);
  }

  // Over x [batch, steps, inputs].
  Tensor sweep(const Tensor& x, bool backward) {
    std::vector<Tensor> steps = unbind(linear(x, weight_ih, bias_ih), 1);
    for (size_t done = 0; done < steps.size(); ++done) {
      Tensor& at = steps[backward ? steps.size() - 1 - done : done];
      step(at);
      at = h;
    }
    return stack(steps, 1);
  }
};

}  // namespace

// It also standardizes weights, as in NFNet. Those are the same on every rank, and need no collective.
Tensor batch_norm(const Call& c) {
  const int64_t channels = c.self().size(1);
  const RunningStatistics running{given_or(c, "running_mean", channels, 0),
                                  given_or(c, "running_var", channels, 1),
                                  c.has(kCounter) ? c.tensor(kCounter) : to(zeros({}), DType::i64)};
  const BatchNormOptions options{c.flag("training"), c.recorded_self().follows_batch() ? c.group() : nullptr,
                                 c.number("momentum"), c.number("eps")};
  return ringlet::batch_norm(c.self(), given_or(c, "weight", channels, 1), given_or(c, "bias", channels, 0),
                             running, options, fused_activation(c), c.optional(kResidual));
}

Tensor instance_norm(const Call& c) {
  if (c.has("running_mean") || !c.flag("use_input_stats")) fail("track_running_stats is not supported");
  const Tensor x = c.ignoring("momentum").self();
  return group_norm(x, x.size(1), c.optional("weight"), c.optional("bias"), c.number("eps"));
}

Tensor layer_norm(const Call& c, bool centred) {
  const Tensor x = c.self(), rows = flatten(x, -std::ssize(c.integers("normalized_shape")));
  const int64_t width = rows.size(-1);
  const Tensor weight = given_or(c, "weight", width, 1);
  return reshape(centred
                     ? ringlet::layer_norm(rows, weight, given_or(c, "bias", width, 0), c.number("eps", 1e-5))
                     : rms_norm(rows, weight, c.number("eps", kFloatEpsilon)),
                 x.shape());
}

Tensor dropout(const Call& c) {
  return ringlet::dropout(c.self(), drop_probability(c, "p"), c.optional(kResidual));
}

Tensor feature_dropout(const Call& c) {
  const Tensor x = c.self();
  Dims by_channel = x.shape();
  for (int dim = 2; dim < by_channel.size(); ++dim) by_channel[dim] = 1;
  return x * ringlet::dropout(ones(Shape(by_channel)), drop_probability(c, "p"));
}

Tensor attention(const Call& c) {
  AttentionOptions options{c.ignoring("enable_gqa").optional("attn_mask"), c.number("dropout_p", 0),
                           c.flag("is_causal")};
  if (c.has("scale")) options.scale = c.number("scale");
  return scaled_dot_product_attention(c.tensor("query"), c.tensor("key"), c.tensor("value"), options);
}

Value recurrent(const Call& c, bool is_lstm) {
  const std::vector<Tensor> weights = c.tensors("params"), start = c.tensors("hx");
  const bool has_biases = c.flag("has_biases"), both_ways = c.flag("bidirectional");
  const int64_t layers = c.integer("num_layers"), each = has_biases ? 4 : 2;
  if (std::ssize(weights) != layers * (both_ways ? 2 : 1) * each) fail("proj_size is not supported");
  const float between_layers = drop_probability(c, "dropout");

  // The batch comes first in here, since a dropout mask follows the sample.
  Tensor y = c.flag("batch_first") ? c.self() : transpose(c.self(), 0, 1);
  std::vector<Tensor> last_h, last_c;
  const auto sweep = [&](bool backward) {
    const int64_t number = std::ssize(last_h);
    const Tensor* own = &weights[number * each];
    Cell cell{own[0],
              own[1],
              has_biases ? own[2] : Tensor(),
              has_biases ? own[3] : Tensor(),
              select(start.at(0), 0, number),
              is_lstm ? select(start.at(1), 0, number) : Tensor()};
    Tensor outputs = cell.sweep(y, backward);
    last_h.push_back(cell.h);
    last_c.push_back(cell.c);
    return outputs;
  };
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0) y = ringlet::dropout(y, between_layers);
    y = both_ways ? cat({sweep(false), sweep(true)}, 2) : sweep(false);
  }
  Value::List results = {c.flag("batch_first") ? y : transpose(y, 0, 1), stack(last_h)};
  if (is_lstm) results.emplace_back(stack(last_c));
  return results;
}

}  // namespace ringlet::exported::aten
