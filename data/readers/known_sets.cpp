#include <ringlet/data/readers/known_sets.hpp>

#include <algorithm>

namespace ringlet {

KnownSet recognize_set(const DataSplits& data) {
  const std::vector<std::string>& classes = data.classes;
  const auto has_side = [&](int side) {
    return !data.mixed_sizes && data.train.preprocessing.size == ImageSize{3, side, side};
  };
  const auto is_wordnet_id = [](const std::string& name) {
    return name.size() == 9 && name[0] == 'n' && name.find_first_not_of("0123456789", 1) == std::string::npos;
  };
  if (has_side(32) && std::ranges::equal(classes, kCifar10Classes)) return KnownSet::cifar_10;
  if (has_side(32) && classes.size() == 100 && classes[0] == "apple" && classes[99] == "worm") {
    return KnownSet::cifar_100;
  }
  return has_side(64) && std::ranges::all_of(classes, is_wordnet_id) ? KnownSet::tiny_imagenet
                                                                     : KnownSet::other;
}

}  // namespace ringlet
