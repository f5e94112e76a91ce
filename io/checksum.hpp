// The checksum in the metadata of Ringlet's safetensors files: a CRC-32 of the other metadata, then of each
// tensor's name, type, shape and elements, in the order of the names.
#pragma once

#include <string>
#include <vector>

#include <ringlet/io/tensor_file.hpp>

namespace ringlet {

inline constexpr const char* kChecksumKey = "ringlet.checksum";

std::string checksum_of(const Metadata& metadata, std::vector<NamedTensor> tensors, const Fetch& fetch = {});
// Reads all of the file's tensors, one at a time.
std::string checksum_of(const TensorFile& file);

}  // namespace ringlet
