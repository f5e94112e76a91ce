// The migration of checkpoint format 1.
#pragma once

#include <ringlet/io/tensor_file.hpp>
#include <ringlet/layers/module.hpp>

namespace ringlet {

// Format 1 kept only a few settings in the checkpoint. The others come from the run.json beside it.
void migrate_metadata(TensorFile& checkpoint);

// Format 1 kept the optimizer's state by position among the trainable parameters, so `model` must have the
// same ones frozen as the run had. Throws an InputError if their number differs.
void name_optimizer_state(TensorFile& checkpoint, const Module& model);

}  // namespace ringlet
