#include <ringlet/layers/models/gpt2.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include <ringlet/core/autograd.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/layers/layers.hpp>

namespace ringlet {
namespace {

// How block `index` turns its tokens' queries, keys and values into what they attend to.
using Attend = std::function<Tensor(const Tensor& qkv, int index)>;

struct Table : Module {
  explicit Table(const Tensor& rows) : weight(add_parameter("weight", rows)) {}
  Tensor weight;
};

// Hugging Face's Conv1D: a Linear whose weight is [in, out].
struct Projection : Module {
  Projection(int64_t inputs, int64_t outputs)
      : weight(add_parameter("weight", Tensor::empty({inputs, outputs}))),
        bias(add_parameter("bias", Tensor::empty({outputs}))) {}
  Tensor operator()(const Tensor& x, Activation fused = Activation::none) const {
    return matmul(x, weight, bias, fused);
  }
  Tensor weight, bias;
};

struct Block : Module {
  Block(const Gpt2Config& model, int place) : config(model), index(place) {}

  Tensor apply(Tensor x, const Attend& attend) {
    x = drop(attention_out(attend(with_scaled_queries(qkv(first_norm(x))), index)), x);
    return drop(narrow(widen(second_norm(x), config.activation)), x);
  }

  // `causal_attention` divides scores by the root of the head's size. Any other scale goes into the queries.
  Tensor with_scaled_queries(const Tensor& rows) const {
    if (config.scales_by_head_size && !config.scales_by_depth) return rows;
    const int64_t head_size = config.width / config.heads;
    const double scale =
        (config.scales_by_head_size ? 1 : std::sqrt(head_size)) / (config.scales_by_depth ? index + 1 : 1);
    std::vector<float> factors(3 * config.width, 1);
    std::fill_n(factors.begin(), config.width, scale);
    const Tensor first_row = Tensor::from(std::vector<int32_t>(rows.size(0)), {rows.size(0)});
    return rows * embedding(Tensor::from(factors, {1, 3 * config.width}), first_row);
  }

  const Gpt2Config& config;
  int index;
  LayerNorm& first_norm = add<LayerNorm>("ln_1", config.width, config.epsilon);
  Projection& qkv = add<Projection>("attn.c_attn", config.width, 3 * config.width);
  Projection& attention_out = add<Projection>("attn.c_proj", config.width, config.width);
  LayerNorm& second_norm = add<LayerNorm>("ln_2", config.width, config.epsilon);
  Projection& widen = add<Projection>("mlp.c_fc", config.width, config.inner_width);
  Projection& narrow = add<Projection>("mlp.c_proj", config.inner_width, config.width);
  Dropout& drop = add<Dropout>("dropout", config.residual_dropout);
};

// Rows `first` and up of a matrix, in place.
Tensor rows_of(const Tensor& matrix, int64_t first, int64_t count) {
  return matrix.view(first * matrix.size(1), {count, matrix.size(1)});
}

}  // namespace

double Gpt2Config::parameters() const {
  const int64_t block = 4 * width * width + 2 * width * inner_width + 9 * width + inner_width;
  const int64_t tables = ((ties_head ? 1 : 2) * vocabulary_size + positions + 2) * width;
  return static_cast<double>(blocks * block + tables);
}

struct Gpt2::Body : Module {
  explicit Body(const Gpt2Config& config)
      : by_token(add<Table>("wte", Tensor::empty({config.vocabulary_size, config.width})).weight),
        by_position(add<Table>("wpe", Tensor::empty({config.positions, config.width})).weight),
        drop(add<Dropout>("drop", config.embedding_dropout)) {
    for (int index = 0; index < config.blocks; ++index) {
      blocks.push_back(&add<Block>(fmt::format("h.{}", index), config, index));
    }
    final_norm = &add<LayerNorm>("ln_f", config.width, config.epsilon);
  }

  // Autograd records nothing until a trainable tensor takes part, so frozen blocks keep no activations.
  Tensor apply(const Tensor& ids, const Tensor& positions, const Attend& attend) {
    Tensor x = drop(embedding(by_token, ids) + embedding(by_position, positions));
    for (Block* block : blocks) x = block->apply(std::move(x), attend);
    return (*final_norm)(x);
  }

  Tensor by_token, by_position;
  Dropout& drop;
  std::vector<Block*> blocks;
  LayerNorm* final_norm;
};

Gpt2::Gpt2(const Gpt2Config& config)
    : config_(config),
      body_(add<Body>("transformer", config_)),
      head_(add<Table>("lm_head", config.ties_head ? body_.by_token : Tensor::empty(body_.by_token.shape()))
                .weight) {}

Tensor Gpt2::states(const Tokens& tokens) const {
  return body_.apply(tokens.ids, tokens.positions, [&](const Tensor& qkv, int /*index*/) {
    return causal_attention(qkv, tokens.sequences, config_.heads, training() ? config_.attention_dropout : 0);
  });
}

Gpt2::Memory Gpt2::new_memory(int64_t capacity) const {
  Memory memory;
  for (int index = 0; index < config_.blocks; ++index) {
    memory.qkv.push_back(Tensor::empty({capacity, 3 * config_.width}));
  }
  return memory;
}

// Only the new tokens pass through the weights. Attention, which costs far less, runs on the whole sequence.
Tensor Gpt2::next_logits(const std::vector<int32_t>& ids, Memory& memory) const {
  const NoGrad no_grad;
  const int32_t known = memory.length;
  const int64_t count = std::ssize(ids);
  memory.length += static_cast<int32_t>(count);
  std::vector<int32_t> positions(count);
  std::iota(positions.begin(), positions.end(), known);

  const Sequences whole({memory.length});
  const auto attend = [&](const Tensor& qkv, int index) {
    rows_of(memory.qkv[index], known, count).copy_from(qkv);
    return rows_of(causal_attention(rows_of(memory.qkv[index], 0, memory.length), whole, config_.heads),
                   known, count);
  };
  const Tensor states = body_.apply(Tensor::from(ids, {count}), Tensor::from(positions, {count}), attend);
  return linear(rows_of(states, count - 1, 1), head_);
}

void Gpt2::freeze_below(int first) {
  set_trainable(false);
  for (Block* block : body_.blocks) block->set_trainable(block->index >= first);
  body_.final_norm->set_trainable(true);
}

Module& Gpt2::body() const { return body_; }

}  // namespace ringlet
