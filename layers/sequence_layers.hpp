// Layers over sequences, composed from the public ops, with PyTorch's tensor names and first weights.
#pragma once

#include <ringlet/layers/layers.hpp>

namespace ringlet {

struct LstmOptions {
  int num_layers = 1;
  bool batch_first = false;
  float dropout = 0;  // between layers
  bool bidirectional = false;
};

class LSTM : public Module {
 public:
  // Each is [layers · directions, batch, hidden].
  struct State {
    Tensor h, c;
  };
  struct Result {
    Tensor output;
    State state;
  };

  LSTM(int64_t inputs, int64_t hidden, LstmOptions settings = {});
  // On [steps, batch, inputs], or with `batch_first` [batch, steps, inputs]. The state starts as zeros.
  Tensor forward(const Tensor& x) override { return run(x).output; }
  Result run(const Tensor& x, const State& start = {}) const;

  LstmOptions options;

 private:
  struct Cell {
    Tensor weight_ih, weight_hh, bias_ih, bias_hh;

    // Goes through x [batch, steps, inputs], and leaves `state` at the last step.
    Tensor sweep(const Tensor& x, State& state, bool backward) const;
  };

  std::vector<Cell> cells_;  // by layer, then direction
};

struct MultiheadOptions {
  float dropout = 0;
  bool batch_first = false;
};

struct MultiheadAttention : Module {
  MultiheadAttention(int64_t width, int64_t head_count, MultiheadOptions settings = {});
  // Self-attention.
  Tensor forward(const Tensor& x) override { return (*this)(x, x, x); }
  using Module::operator();
  // On [tokens, batch, width], or with `batch_first` [batch, tokens, width]. `attn_mask` is [queries, keys]
  // and `key_padding_mask` [batch, keys]. As in PyTorch's layer, a u8 mask marks what is *hidden*.
  struct Masks {
    Tensor key_padding_mask, attn_mask;
    bool is_causal;
  };
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const Masks& masks = {}) const;

  Tensor in_proj_weight, in_proj_bias;
  Linear& out_proj;
  int64_t heads;
  MultiheadOptions options;
};

}  // namespace ringlet
