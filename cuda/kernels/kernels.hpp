// The host functions that launch the kernels, products aside. Each does what its Backend method promises.
#pragma once

#include <cstdint>

#include <ringlet/core/kernel_args.hpp>
#include <ringlet/cuda/context.hpp>

namespace ringlet::RINGLET_GPU {

// ---- architectures.cu
// The newest architecture that the kernels were compiled for and that a GPU of `architecture` has; 0 if none.
int compiled_architecture(int architecture);
// Launches a kernel that does nothing, to learn whether the current GPU takes this build's code.
cudaError_t try_kernel(cudaStream_t stream);

// ---- elementwise.cu
void fill(const Context& context, float* out, int64_t count, float value);
void arithmetic(const Context& context, Arithmetic op, const float* a, const float* b, float* out,
                int64_t count);
void affine(const Context& context, const float* x, float scale, float shift, float* out, int64_t count);
void scale_by(const Context& context, const float* x, const float* factor, float scale, float* out,
              int64_t count);
void activate(const Context& context, Activation activation, const float* x, float* y, int64_t count);
void activate_backward(const Context& context, Activation activation, const float* saved, const float* dy,
                       float* dx, int64_t count);
void dropout(const Context& context, const DropoutMask& mask, const float* x, const float* residual, float* y,
             int64_t rows, int64_t pixels, int64_t channels);

// ---- reductions.cu
void sum(const Context& context, const float* x, int64_t count, float scale, float* out);
void sum_of_squares(const Context& context, const float* x, int64_t count, float scale, float* out);
void bias_backward(const Context& context, const float* dy, const float* relu_output, float* dz, float* dbias,
                   int64_t rows, int64_t columns);
void count_hits(const Context& context, const float* logits, const int32_t* targets, int64_t rows,
                int64_t classes, float* hits);

// ---- movement.cu
void transpose(const Context& context, const float* x, float* y, int64_t batch, int64_t rows,
               int64_t columns);
void gather_batch(const Context& context, const GatherBatch& args);
void embedding(const Context& context, const float* table, int64_t entries, int64_t width, const int32_t* ids,
               int64_t rows, float* y);
void embedding_backward(const Context& context, float* dtable, int64_t entries, int64_t width,
                        const int32_t* ids, int64_t rows, const float* dy);

// ---- pooling.cu
void max_pool(const Context& context, const PoolShape& shape, const float* x, float* y, uint8_t* winners);
void max_pool_backward(const Context& context, const PoolShape& shape, const float* dy,
                       const uint8_t* winners, float* dx);
void average_pool(const Context& context, const PoolShape& shape, const float* x, float* y);
void average_pool_backward(const Context& context, const PoolShape& shape, const float* dy, float* dx);

// ---- batch_norm.cu
void channel_moments(const Context& context, const float* x, int64_t rows, int channels, float* moments);
void merge_moments(const Context& context, const MergeMoments& args);
void batch_norm(const Context& context, const BatchNorm& args);
void batch_norm_sums(const Context& context, const BatchNorm& args, const float* dy, float* sums);
void batch_norm_backward(const Context& context, const BatchNorm& args, const float* dy, const float* sums,
                         const float* count, float* dx, float* dresidual);

// ---- layer_norm.cu
void layer_norm(const Context& context, const LayerNormArgs& args, float* y);
void layer_norm_backward(const Context& context, const LayerNormArgs& args, const float* dy, float* dx,
                         float* dweight, float* dbias);

// ---- attention.cu
void attention(const Context& context, const Attention& args);
void attention_backward(const Context& context, const Attention& args, const float* dout,
                        const AttentionGradients& gradients);

// ---- optimizers.cu
void sgd(const Context& context, const SgdUpdate& args);
void adam(const Context& context, const AdamUpdate& args);

}  // namespace ringlet::RINGLET_GPU
