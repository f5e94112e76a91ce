// What the readers and writers of tensor files share.
#pragma once

#include <bit>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include <ringlet/core/file.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/io/tensor_file.hpp>

namespace ringlet {

static_assert(std::endian::native == std::endian::little, "elements are copied from files as they are");

// It stays open for as long as one of its tensors may still be read.
using SharedFile = std::shared_ptr<const InputFile>;

// Nothing if a size is negative or the product overflows.
std::optional<int64_t> byte_count(size_t element_size, std::span<const int64_t> shape);

// The caller has checked that the file is long enough.
std::vector<std::byte> read_bytes(const InputFile& file, uint64_t offset, uint64_t count);

// Copies the elements of a strided view into row-major order, and returns the end. Strides are in bytes.
std::byte* gather(const std::byte* from, size_t element_size, std::span<const int64_t> shape,
                  std::span<const int64_t> strides, std::byte* to);

float from_half(uint16_t bits);

// Passes on a tensor's elements, row-major, about 1 MiB at a time, so that saving needs next to no memory.
void for_each_piece(const Tensor& tensor, const std::function<void(std::string_view)>& consume);

}  // namespace ringlet
