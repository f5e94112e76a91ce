// What a sharded optimizer does beyond any other: it cuts parameters among the ranks, and joins them again.
#include <algorithm>

#include <ringlet/comm/pieces.hpp>
#include <ringlet/core/process_group.hpp>
#include <ringlet/core/tensor_state.hpp>
#include <ringlet/train/optimizer.hpp>

namespace ringlet {

Optimizer::Cut Optimizer::cut_of(const Tensor& parameter) const {
  if (!is_sharded()) return {.rest = parameter.count()};
  const int64_t piece = piece_of(parameter.count(), ranks_->size()), divided = piece * ranks_->size();
  return {piece * ranks_->rank(), piece, divided, parameter.count() - divided};
}

void Optimizer::gather_weights() const {
  for (const Member& member : members_) {
    const Cut cut = cut_of(member.parameter);
    if (cut.piece == 0 || !member.parameter.state().has_grad) continue;
    const Tensor weights = member.parameter.detach();
    ranks_->all_gather(weights.view(cut.piece_start, {cut.piece}), weights.view(0, {cut.rest_start}));
  }
}

Tensor Optimizer::parameter_of_share(const Tensor& state) const {
  for (const Member& member : members_) {
    const bool is_its = std::ranges::any_of(member.state, [&](const Tensor& each) { return each.is(state); });
    if (is_its && cut_of(member.parameter).piece > 0) return member.parameter;
  }
  return {};
}

Tensor Optimizer::gather_share(const Tensor& share) const {
  Tensor whole = Tensor::empty(parameter_of_share(share).shape());
  const Cut cut = cut_of(whole);
  ranks_->all_gather(share.view(0, {cut.piece}), whole.view(0, {cut.rest_start}));
  whole.view(cut.rest_start, {cut.rest}).copy_from(share.view(cut.piece, {cut.rest}));
  return whole;
}

void Optimizer::take_share(const Tensor& share, const Tensor& whole) const {
  const Cut cut = cut_of(whole);
  share.view(0, {cut.piece}).copy_from(whole.view(cut.piece_start, {cut.piece}));
  share.view(cut.piece, {cut.rest}).copy_from(whole.view(cut.rest_start, {cut.rest}));
}

}  // namespace ringlet
