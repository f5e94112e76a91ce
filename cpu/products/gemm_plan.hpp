// How a matrix product is divided among the threads and cut into blocks, and what is packed.
#pragma once

#include <ringlet/core/kernel_args.hpp>
#include <ringlet/cpu/products/tile.hpp>

namespace ringlet::cpu {

// A product whose operands' stored rows may lie farther apart than their length.
struct PitchedGemm : Gemm {
  int64_t a_pitch, b_pitch;
};

// A part of the product: these rows and columns of c, summed over these values of k.
struct Box {
  Range rows, columns, depth;
};

struct GemmPlan {
  static constexpr int64_t kMostDepth = 1024;
  // With so few rows, reading b takes about as long as multiplying by it.
  static constexpr int64_t kFewRows = 36;
  enum class Split { rows, columns, depth };

  GemmPlan(const Context& context, const PitchedGemm& args, bool is_shared = true);
  Box share_of(const Gemm& args, int part) const;

  TileKernel kernel = tile_kernel();
  int parts = 1;
  Split split = Split::rows;
  bool pack_a = false, pack_b = false;
  int64_t block_rows = 0, block_columns = 0, block_depth = 0;
  int64_t a_pitch = 0;                 // the floats that one packed row of a takes
  int64_t panel_floats = 0;            // and one panel of b
  int64_t a_floats = 0, b_floats = 0;  // of scratch, for each thread
};

}  // namespace ringlet::cpu
