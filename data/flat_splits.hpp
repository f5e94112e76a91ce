// A data set as one run of bytes with no pointers in it, so that other processes of this program can map it.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include <ringlet/data/dataset.hpp>

namespace ringlet {

// Only such a set can be made flat. Another is streamed from its files.
bool lies_in_memory(const DataSplits& data);

size_t flat_size(const DataSplits& data);
// Gives `write` every piece with its offset. It frees packed images as it goes, so they are never held twice.
void flatten(DataSplits data, const std::function<void(size_t offset, std::string_view piece)>& write);

// Its images stay in `bytes`.
DataSplits splits_from(const std::shared_ptr<uint8_t>& bytes);

}  // namespace ringlet
