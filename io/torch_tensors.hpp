// The part of torch.save that all its forms share: a pickle, whose tensors are strided views of storages.
#pragma once

#include <string_view>

#include <ringlet/io/common.hpp>
#include <ringlet/io/pickle.hpp>

namespace ringlet::torch_save {

struct Storage {
  uint64_t size;  // in bytes
  std::function<std::vector<std::byte>()> read;
};

// In elements.
struct View {
  int64_t offset;
  std::vector<int64_t> shape, strides;
};

// What a pickle refers to by key: storages, or in the tar form, whole tensors.
struct Outside {
  std::map<std::string, Storage, std::less<>> storages;
  std::map<std::string, StoredTensor, std::less<>> tensors;
};

// Takes a pickle's values apart, and refuses what torch.save would not have written.
class Inspector {
 public:
  explicit Inspector(std::string path) : path_(std::move(path)) {}
  const std::string& path() const { return path_; }

  void require(bool valid) const;
  const PickleValue& item(const PickleValue* sequence, size_t index, PickleValue::Kind kind) const;
  // `name` is as in "FloatStorage".
  StoredType type_named(std::string_view name) const;
  // The `count` elements of `whole` from `first` on.
  Storage part_of(const Storage& whole, StoredType type, int64_t first, int64_t count) const;
  StoredTensor tensor_in(const Storage& storage, StoredType type, const View& view) const;

 private:
  std::string path_;
};

// Finds the tensors in nested dictionaries, lists and objects, and names each by its path, joined with dots.
TensorFile collect_tensors(const std::string& path, const PickleValue& root, const Outside& outside);

}  // namespace ringlet::torch_save
