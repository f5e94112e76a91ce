// The transforms of Winograd's F(2×2, 3×3), which gets 2 × 2 outputs from 16 products in place of 36:
//
//   y = Aᵀ [(G g Gᵀ) ⊙ (Bᵀ x B)] A          dg = Gᵀ [(A dy Aᵀ) ⊙ (Bᵀ x B)] G
//
// Their coefficients are all 0, ±1 or ±½, so they round about as little as the plain sum does. The larger
// tiles of the same family save more products, but lose a digit.
#pragma once

#include <array>
#include <cstdint>

namespace ringlet::cpu {

enum class Transform {
  filter,            // G g Gᵀ: 3 × 3 to 4 × 4
  input,             // Bᵀ x B: 4 × 4 to 4 × 4
  output,            // Aᵀ m A: 4 × 4 to 2 × 2
  rectified_output,  // and then ReLU
  output_gradient,   // A dy Aᵀ: 2 × 2 to 4 × 4
  filter_gradient,   // Gᵀ u G: 4 × 4 to 3 × 3
};

// Where the cells of a square lie, row by row. Each is a run of channels.
template <class Float>
using Cells = std::array<Float*, 16>;

// Transforms each of the `channels` squares. `to` may be the same cells as `from`.
using TransformKernel = void (*)(const Cells<const float>& from, const Cells<float>& to, int64_t channels);

// For the instruction set in use.
TransformKernel transform_kernel(Transform transform);

}  // namespace ringlet::cpu
