// What a rank's loss is worth to the job.
//
// The all-reduce adds the ranks' gradients. A plain loss, such as a mean over this rank's samples, therefore
// starts its backward pass from the rank's share of the batch and not from 1. Every gradient on the way is
// then one of the global loss, as SyncBatchNorm needs, and a penalty that every rank adds counts once.
// A loss that was divided by a GlobalCount is a *part* of the global loss already, and starts from 1.
#pragma once

#include <utility>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

class ProcessGroup;

// The ranks of the widest DataParallel that `x` depends on, or null if there are not several.
ProcessGroup* group_behind(const Tensor& x);

// The factor by which `loss` enters a sum of gradients over `ranks` ranks. With 0 ranks it is 1.
float weight_of(const Tensor& loss, int ranks);
// The same for the widest DataParallel that `loss` depends on.
float weight_of(const Tensor& loss);

void mark_as_part(const Tensor& loss);
bool is_part(const Tensor& x);

// Hands down to a new `result` what its input knows of batches, ranks and parts.
void inherit_share(const Tensor& result, const Tensor& input);

// Two terms of a sum, restated so that one weight is right for both.
std::pair<Tensor, Tensor> on_one_weight(const Tensor& a, const Tensor& b);

}  // namespace ringlet
