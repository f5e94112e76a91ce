#include <ringlet/core/storage.hpp>

#include <utility>

#include <ringlet/core/backend.hpp>

namespace ringlet {

uint64_t tick() {
  static uint64_t now = 0;
  return ++now;
}

Storage::Storage(size_t bytes)
    : owner_(backend()), data_(static_cast<std::byte*>(owner_.allocate(bytes))), bytes_(bytes) {}

Storage::~Storage() {
  if (host_ == nullptr) owner_.release(data_);
}

void Storage::move_into(std::shared_ptr<Storage> host, size_t offset) {
  std::byte* const place = host->data_ + offset;
  if (bytes_ > 0) owner_.copy(place, data_, bytes_);
  if (host_ == nullptr) owner_.release(data_);
  data_ = place;
  host_ = std::move(host);
}

}  // namespace ringlet
