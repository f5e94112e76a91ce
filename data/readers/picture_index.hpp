// Finds the picture that a table's cell means: by its path, by its file name, or by that name's stem as an
// id.
#pragma once

#include <map>
#include <set>

#include <ringlet/data/readers/readers.hpp>

namespace ringlet {

class PictureIndex {
 public:
  PictureIndex(const Path& root, const Reading& reading);

  struct Entry {
    std::string path;
    std::string relative;        // to the root, composed, and with a leading slash
    std::optional<Split> split;  // as its folders say
  };

  bool empty() const { return by_stem_.empty(); }
  // Those that fit best. Ids may repeat from one split's folder to the next, so `split` is that of the table.
  std::vector<const Entry*> find(std::string_view cell, std::optional<Split> split) const;

 private:
  std::multimap<std::string, Entry> by_stem_;
  std::set<Split> splits_;
};

}  // namespace ringlet
