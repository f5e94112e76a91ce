// Puts a file's weights into a model, and back.
#pragma once

#include <string>
#include <vector>

#include <ringlet/io/tensor_file.hpp>
#include <ringlet/layers/module.hpp>

namespace ringlet {

struct LoadOptions {
  // A layer that keeps its fresh weights when the file's has another number of outputs. Empty: none may.
  std::string replaceable_head;
};

// The weights may be one section of a checkpoint, such as `state_dict.` or `model.`, and `module.`,
// `_orig_mod.` and `transformer.` in a key are ignored. Any other mismatch throws an InputError that names
// the key and both shapes, before anything has changed. Returns notices for the user.
std::vector<std::string> load_weights(Module& model, const TensorFile& file, const LoadOptions& options = {});

void save_weights(const Module& model, const std::string& path, const Metadata& metadata = {});

}  // namespace ringlet
