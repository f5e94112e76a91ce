#include <apps/language/row_set.hpp>

#include <algorithm>

#include <ringlet/core/random.hpp>

namespace ringlet {

TokenRow RowSet::row(int64_t index, std::vector<int32_t>& room) const {
  if (!rows_.empty()) return rows_[index];
  blocks_.stream.read(blocks_.first + index * blocks_.length, targets_of(index) + 1, room);
  return {room};
}

int64_t RowSet::targets_of(int64_t index) const {
  return rows_.empty() ? std::min(blocks_.length, blocks_.targets - index * blocks_.length)
                       : rows_[index].targets();
}

double RowSet::mean_inputs() const {
  int64_t inputs = blocks_.targets;
  for (const TokenRow& each : rows_) inputs += std::ssize(each.ids) - 1;
  return static_cast<double>(inputs) / static_cast<double>(std::max<int64_t>(size(), 1));
}

uint64_t RowSet::fingerprint(uint64_t hash) const {
  if (blocks_.targets == 0) return fingerprint_of(rows_, hash);
  for (const int64_t part :
       {int64_t{blocks_.stream.checksum()}, blocks_.first, blocks_.targets, blocks_.length}) {
    hash = Random({hash, static_cast<uint64_t>(part)}).bits();
  }
  return hash;
}

}  // namespace ringlet
