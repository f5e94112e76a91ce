#include <ringlet/data/readers/classes.hpp>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/data/class_names.hpp>
#include <ringlet/data/encoding.hpp>

namespace ringlet {
namespace {

constexpr int64_t kMostClasses = 1 << 16;

// The label that each class stands for, in order.
std::vector<int64_t> class_values(const Parts& parts, Reading& reading) {
  const int64_t named = std::ssize(reading.label_names);
  std::vector<int64_t> values;
  for (const Part& part : parts) {
    for (const int64_t label : part.labels.numbers) {
      if (label >= 0 && label < std::ssize(values) && values[label] == label) continue;
      const auto place = std::ranges::lower_bound(values, label);
      if (place != values.end() && *place == label) continue;
      values.insert(place, label);
      if (std::ssize(values) > kMostClasses) {
        fail<InputError>("{} has more than {} different labels", part.path.string(), kMostClasses);
      }
      if (named > 0 && (label < 0 || label >= named)) {
        fail<InputError>("{} has the label {}, but the set names only {} classes", part.path.string(), label,
                         named);
      }
    }
  }
  const bool counts_from_one =
      values.front() == 1 && values.back() == std::ssize(values) && values.size() > 1;
  if (named > 0 && !reading.is_format_1()) {
    values.resize(named);
  } else if (counts_from_one || values.front() < 0 || values.back() >= kMostClasses) {
    reading.announce_correction(fmt::format("The labels run from {} to {}; they are numbered 0 to {}.",
                                            values.front(), values.back(), values.size() - 1));
    return values;
  } else {
    // A label is its own class, even if a small set lacks some of those below it.
    values.resize(values.back() + 1);
  }
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Classes from_numbers(const Parts& parts, Reading& reading) {
  const std::vector<int64_t> values = class_values(parts, reading);
  Classes classes;
  std::set<std::string> taken;
  for (const int64_t value : values) {
    const std::string name =
        reading.label_names.empty() ? std::to_string(value) : composed(reading.label_names[value]);
    // ImageNet has two cranes.
    classes.names.push_back(taken.insert(name).second ? name : fmt::format("{} ({})", name, value));
  }
  const bool has_gaps = !values.empty() && values.back() != values.front() + std::ssize(values) - 1;
  classes.labels.reserve(
      std::transform_reduce(parts.begin(), parts.end(), size_t{0}, std::plus(), std::mem_fn(&Part::size)));
  for (const Part& part : parts) {
    for (const int64_t label : part.labels.numbers) {
      classes.labels.push_back(static_cast<int32_t>(
          has_gaps ? std::ranges::lower_bound(values, label) - values.begin() : label - values.front()));
    }
  }
  return classes;
}

std::string word_at(const Labels& labels, int64_t row) {
  return labels.words.empty() ? std::to_string(labels.numbers[row]) : labels.words[row];
}

Classes from_words(const Parts& parts, const Reading& reading) {
  std::set<std::string> spellings, names;
  for (const Part& part : parts) {
    for (int64_t row = 0; row < part.size() && part.split == parts.front().split; ++row) {
      spellings.insert(word_at(part.labels, row));
    }
  }
  for (const std::string& spelling : spellings) {
    names.insert(reading.is_format_1() ? spelling : composed(spelling));
  }

  Classes classes{.names = {names.begin(), names.end()}};
  std::map<std::string, int32_t> label_of;
  for (const std::string& name : names) label_of.emplace(name, label_of.size());
  for (const Part& part : parts) {
    for (int64_t row = 0; row < part.size(); ++row) {
      const std::string word = word_at(part.labels, row);
      if (!label_of.contains(word)) {
        const std::optional<size_t> label = match_class(classes.names, word);
        if (!label) {
          fail<InputError>("{} has the class {}, which has no training {}", part.path.string(), shown(word),
                           is_folder(part.path) ? "folder" : "image");
        }
        label_of.emplace(word, *label);
      }
      classes.labels.push_back(label_of[word]);
    }
  }
  return classes;
}

}  // namespace

Classes number_classes(const Parts& parts, Reading& reading) {
  const bool has_words =
      std::ranges::any_of(parts, [](const Part& part) { return part.labels.numbers.empty(); });
  return has_words ? from_words(parts, reading) : from_numbers(parts, reading);
}

}  // namespace ringlet
