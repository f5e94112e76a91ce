// The safetensors format: the length of a JSON header, the header, and the tensors' bytes end to end.
#pragma once

#include <string_view>

#include <ringlet/io/common.hpp>

namespace ringlet {

// `head` is the start of a file.
bool is_safetensors(std::string_view head);
TensorFile read_safetensors(const SharedFile& file);

}  // namespace ringlet
