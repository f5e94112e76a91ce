// Trades time for memory: a part of the forward pass keeps only its input, and runs again when the backward
// pass reaches it. The gradients are the same bytes. A model asks for it with Module::set_recompute.
#pragma once

#include <functional>
#include <vector>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

// Returns pass(x). `pass` is kept until the backward pass, so it must not capture a local by reference. Its
// second run draws the same masks and noise. `buffers` are all that it may change in place, such as running
// statistics: both runs find the same values there, and only the first leaves a trace.
Tensor recompute(const std::function<Tensor(const Tensor&)>& pass, const Tensor& x,
                 const std::vector<NamedTensor>& buffers);

}  // namespace ringlet
