// What the readers behind `read_tensor_file` share.
#pragma once

#include <bit>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include <ringlet/core/file.hpp>
#include <ringlet/io/tensor_file.hpp>

namespace ringlet {

static_assert(std::endian::native == std::endian::little, "elements are copied from files as they are");

// It stays open for as long as one of its tensors may still be read.
using SharedFile = std::shared_ptr<const InputFile>;

// Nothing if a size is negative or the product overflows.
std::optional<int64_t> byte_count(StoredType type, std::span<const int64_t> shape);

// The caller has checked that the file is long enough.
std::vector<std::byte> read_bytes(const InputFile& file, uint64_t offset, uint64_t count);

// A name from a file, fit to stand in a message: in quotes, cut short, and without control characters.
std::string shown(std::string_view name);

}  // namespace ringlet
