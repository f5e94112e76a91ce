#include <ringlet/layers/models/language_model.hpp>

#include <numeric>

#include <ringlet/core/autograd.hpp>

namespace ringlet {
namespace {

// Rows `first` and up of a matrix, in place.
Tensor rows_of(const Tensor& matrix, int64_t first, int64_t count) {
  return matrix.view(first * matrix.size(1), {count, matrix.size(1)});
}

}  // namespace

Tensor KeyValueCache::attend(int block, const Tensor& qkv, int heads) {
  if (block == std::ssize(rows_)) rows_.push_back(Tensor::empty({capacity_, qkv.size(1)}));
  const auto count = static_cast<int32_t>(qkv.size(0));
  rows_of(rows_[block], length, count).copy_from(qkv);
  const Tensor all = rows_of(rows_[block], 0, length + count);
  return rows_of(causal_attention(all, Sequences({length + count}), heads), length, count);
}

Tensor LanguageModel::next_logits(const std::vector<int32_t>& ids, KeyValueCache& cache) const {
  const NoGrad no_grad;
  const auto count = static_cast<int32_t>(ids.size());
  std::vector<int32_t> positions(count);
  std::iota(positions.begin(), positions.end(), cache.length);
  const Tensor all =
      states({Tensor::from(ids, {count}), Tensor::from(positions, {count}), Sequences({count}), &cache});
  cache.length += count;
  return linear(rows_of(all, count - 1, 1), head_);
}

void LanguageModel::initialize(Random& random, double deviation) {
  for (const auto& [name, tensor] : named_parameters()) {
    if (tensor.shape().rank() == 2) {
      tensor.copy_from(random.normal_tensor(tensor.shape(), deviation * first_scale(name)));
    } else {
      tensor.copy_from(Tensor::full(tensor.shape(), name.ends_with(".bias") ? 0 : 1));
    }
  }
}

void LanguageModel::freeze_below(int first) {
  set_trainable(false);
  for (size_t index = first; index < blocks_.size(); ++index) blocks_[index]->set_trainable(true);
  final_norm_->set_trainable(true);
}

void LanguageModel::recompute_blocks() {
  for (Module* block : blocks_) block->set_recompute();
}

}  // namespace ringlet
