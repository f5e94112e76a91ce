// One block of a Llama between tied embeddings. Rows end in different numbers of ignored labels.
#include <tests/own_models/steps.hpp>

struct LlamaBlock : rl::Module {
  rl::Linear& dense(const char* name, int in, int out) {
    return add<rl::Linear>(name, in, out, rl::Bias::no);
  }
  rl::Embedding& embed = add<rl::Embedding>("embed", 11, 16);
  rl::RMSNorm &norm1 = add<rl::RMSNorm>("norm1", 16, 1e-5F), &norm2 = add<rl::RMSNorm>("norm2", 16, 1e-5F);
  rl::Linear &q = dense("q", 16, 16), &k = dense("k", 16, 8), &v = dense("v", 16, 8), &o = dense("o", 16, 16);
  rl::Linear &gate = dense("gate", 16, 24), &up = dense("up", 16, 24), &down = dense("down", 24, 16);

  static rl::Tensor heads(const rl::Tensor& x) {
    return rl::transpose(rl::reshape(x, {x.size(0), x.size(1), x.size(2) / 4, 4}), 1, 2);
  }
  static rl::Tensor rotate(const rl::Tensor& x) {
    const rl::Tensor angles = rl::unsqueeze(rl::arange(x.size(2)), 1) * rl::pow(100, rl::arange(2) / -2);
    const rl::Tensor a = rl::slice(x, -1, 0, 2), b = rl::slice(x, -1, 2);
    return rl::cat({a * rl::cos(angles) - b * rl::sin(angles), b * rl::cos(angles) + a * rl::sin(angles)},
                   -1);
  }
  rl::Tensor forward(const rl::Tensor& ids) override {
    rl::Tensor x = embed(ids), y = norm1(x);
    y = rl::scaled_dot_product_attention(rotate(heads(q(y))), rotate(heads(k(y))), heads(v(y)),
                                         {.is_causal = true});
    x = x + o(rl::flatten(rl::transpose(y, 1, 2), 2));
    y = norm2(x);
    return rl::matmul(x + down(rl::silu(gate(y)) * up(y)), rl::transpose(embed.weight, 0, 1)) / 4;
  }
};

int main(int argc, char** argv) {
  return train_steps(
      argc, argv, [] { return LlamaBlock(); },
      [](rl::Module& model, const rl::Batch& batch, rl::World&) {
        return rl::cross_entropy(rl::transpose(model(batch.inputs), 1, 2), batch.targets,
                                 {.ignore_index = -100});
      });
}
