// Files of named tensors: safetensors, and (to read) what torch.save writes.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <ringlet/core/tensor.hpp>

namespace ringlet {

using Metadata = std::map<std::string, std::string>;

enum class StoredType { f64, f32, f16, bf16, i64, i32, i16, i8, u8, boolean };

size_t size_of(StoredType type);

// A tensor that is still in its file.
struct StoredTensor {
  StoredType type = StoredType::f32;
  std::vector<int64_t> shape;
  // Fetches its elements, row-major and little-endian. It throws an InputError if the file is damaged.
  std::function<std::vector<std::byte>()> read;
  std::string origin;  // for messages, as in "model.pth: 'fc.bias'"

  std::vector<float> floats() const;
  // Converts the elements to `tensor`'s type and puts them there. The counts must be equal.
  // A NaN or an infinity throws an InputError, unless `tensor` has the same there already, as a mask does.
  void copy_to(const Tensor& tensor) const;
};

struct TensorFile {
  std::string path;
  std::map<std::string, StoredTensor> tensors;
  Metadata metadata;
};

// The content decides the format. Throws an InputError that says what is wrong with the file. One that
// Ringlet wrote is read through once, to verify its checksum.
TensorFile read_tensor_file(const std::string& path);

// Gives the content of a tensor that only stands in for it, with its shape and type. It may be asked twice.
using Fetch = std::function<Tensor(const NamedTensor&)>;

// Writes safetensors, with a checksum. The file at `path` is replaced whole or not at all. With `fetch`, the
// tensors need not all be in memory at once.
void write_safetensors(const std::string& path, const std::vector<NamedTensor>& tensors,
                       const Metadata& metadata = {}, const Fetch& fetch = {});

}  // namespace ringlet
