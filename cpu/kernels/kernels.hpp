// The CPU kernels other than products. Each takes a Context, then the arguments of its Backend method.
#pragma once

#include <ringlet/cpu/context.hpp>
#include <ringlet/cpu/dispatch.hpp>

namespace ringlet::cpu::kernels {

template <class Method>
struct Dispatcher;

// Calls the version of a kernel that was compiled for the instruction set in use.
template <class... Args>
struct Dispatcher<void (Backend::*)(Args...)> {
  using Function = void (*)(const Context&, Args...);
  Function (*choose)();

  void operator()(const Context& context, Args... args) const { choose()(context, args...); }
};

template <auto method>
using Kernel = const Dispatcher<decltype(method)>;

// Defines the Kernel `name` from the functions ringlet::cpu::HWY_NAMESPACE::name.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define RINGLET_EXPORT_KERNEL(name)       \
  Kernel<&Backend::name> name {           \
    [] { return RINGLET_DISPATCH(name); } \
  }
// NOLINTEND(bugprone-macro-parentheses)

// elementwise.cpp
extern Kernel<&Backend::fill> fill;
extern Kernel<&Backend::dropout> dropout;

// map.cpp
extern Kernel<&Backend::map> map;

// reductions.cpp
extern Kernel<&Backend::reduce> reduce;
extern Kernel<&Backend::bias_backward> bias_backward;

// movement.cpp
extern Kernel<&Backend::gather_batch> gather_batch;
extern Kernel<&Backend::gather> gather;
extern Kernel<&Backend::scatter_add> scatter_add;

// pooling.cpp
extern Kernel<&Backend::max_pool> max_pool;
extern Kernel<&Backend::max_pool_backward> max_pool_backward;
extern Kernel<&Backend::average_pool> average_pool;
extern Kernel<&Backend::average_pool_backward> average_pool_backward;

// batch_norm.cpp
extern Kernel<&Backend::channel_moments> channel_moments;
extern Kernel<&Backend::merge_moments> merge_moments;
extern Kernel<&Backend::batch_norm> batch_norm;
extern Kernel<&Backend::batch_norm_sums> batch_norm_sums;
extern Kernel<&Backend::batch_norm_backward> batch_norm_backward;

// layer_norm.cpp
extern Kernel<&Backend::layer_norm> layer_norm;
extern Kernel<&Backend::layer_norm_backward> layer_norm_backward;

// attention.cpp
extern Kernel<&Backend::attention> attention;
extern Kernel<&Backend::attention_backward> attention_backward;

// losses.cpp
extern Kernel<&Backend::cross_entropy> cross_entropy;
extern Kernel<&Backend::count_hits> count_hits;

// optimizers.cpp
extern Kernel<&Backend::sgd> sgd;
extern Kernel<&Backend::adam> adam;

}  // namespace ringlet::cpu::kernels
