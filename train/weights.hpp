// Puts a file's weights into a model, and back.
#pragma once

#include <string>
#include <vector>

#include <ringlet/io/tensor_file.hpp>
#include <ringlet/layers/module.hpp>

namespace ringlet {

struct LoadOptions {
  // A layer that keeps its fresh weights when the file has no head, or another one. Empty: none may.
  std::string replaceable_head;
  // For each of that head's outputs, the row of the file's head that it takes, or -1 to stay fresh.
  // Empty: the rows are taken by position, if there are as many.
  std::vector<int64_t> head_rows;
};

// The weights may be one section of a checkpoint, such as `state_dict.` or `model.`, and `module.`,
// `_orig_mod.` and `transformer.` in a key are ignored. Any other mismatch throws an InputError that names
// the key and both shapes, before anything has changed. Damage, such as a NaN, throws one when it is met.
// Returns notices for the user.
std::vector<std::string> load_weights(Module& model, const TensorFile& file, const LoadOptions& options = {});

// Whether the names and shapes would let `load_weights` go ahead.
bool weights_fit(const Module& model, const TensorFile& file, const LoadOptions& options = {});

// The file's tensor for a model's `name`, in any section and under any wrapper, or null. Its shape can be
// checked before the model is made.
const StoredTensor* find_weight(const TensorFile& file, const std::string& name);

void save_weights(const Module& model, const std::string& path, const Metadata& metadata = {});

}  // namespace ringlet
