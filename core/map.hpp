// Runs a formula over broadcast operands, outside the autograd graph. Every elementwise op and every copy
// between layouts ends here.
#pragma once

#include <ringlet/core/formulas.hpp>
#include <ringlet/core/tensor.hpp>

namespace ringlet {

// The shape that both stretch to, by PyTorch's rule. `op` is named if there is none.
Shape broadcast(const char* op, const Shape& a, const Shape& b);

// The operands must stretch to the shape of `out`, which may be one of them.
void map_into(const Tensor& out, Formula formula, const Operand& a, const Operand& b = 0,
              const Operand& c = 0);

// The result lies as the first operand of its shape does, so that a chain of ops never transposes.
Tensor mapped(const char* op, DType dtype, Formula formula, const Operand& a, const Operand& b = 0,
              const Operand& c = 0);

}  // namespace ringlet
