// Reads what torch.save writes, without running any of it.
#pragma once

#include <string_view>

#include <ringlet/io/common.hpp>

namespace ringlet {

// `head` is the start of a file.
bool is_torch_file(std::string_view head);
TensorFile read_torch_file(const SharedFile& file);

}  // namespace ringlet
