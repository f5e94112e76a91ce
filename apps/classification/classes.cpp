#include <apps/classification/classes.hpp>

#include <algorithm>
#include <map>
#include <set>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/data/encoding.hpp>

namespace ringlet {
namespace {

using Names = std::vector<std::string>;

constexpr const char* kAdvice =
    "--classes sorted (as torchvision's ImageFolder sorts), --classes numeric, or --classes FILE with a name "
    "on each line";

Names numbered(int64_t count) {
  Names names;
  for (int64_t number = 0; number < count; ++number) names.push_back(std::to_string(number));
  return names;
}

size_t start_of_number(const std::string& name) { return name.find_last_not_of("0123456789") + 1; }

// As 2 and 10, or class2 and class10.
bool differ_in_a_number(const Names& names) {
  return std::ranges::all_of(names, [&](const std::string& name) {
    const size_t start = start_of_number(name);
    return start < name.size() && start == start_of_number(names[0]) &&
           names[0].starts_with(name.substr(0, start));
  });
}

Names in_numeric_order(Names names) {
  std::ranges::stable_sort(names, {}, [](const std::string& name) {
    const std::string digits =
        name.substr(std::min(name.find_first_not_of('0', start_of_number(name)), name.size()));
    return std::pair(digits.size(), digits);
  });
  return names;
}

Names read_names(const std::string& path) {
  TextReader reader(path);
  Names names;
  std::set<std::string> seen;
  while (const auto line = reader.next_line()) {
    const std::string name(without_line_end(*line));
    if (name.find_first_not_of(" \t") == std::string::npos) continue;
    if (name.find('\0') != std::string::npos) fail<InputError>("{} is not a list of names in text", path);
    if (!seen.insert(name).second)
      fail<InputError>("{}, line {}: {} is there twice", path, reader.line(), shown(name));
    names.push_back(name);
  }
  return names;
}

Names classes_by_flag(const std::string& order, const SavedModel& saved, const Names& of_data) {
  if (saved.card) fail<InputError>("{} names its own classes, so --classes has no use", saved.file.path);
  if (saved.outputs == 0) fail<InputError>("{} has no head, so --classes has no use", saved.file.path);
  const bool is_list = order != "sorted" && order != "numeric";
  Names names = is_list ? read_names(order) : of_data;
  // Data with only some of the classes still fits, if they are numbers.
  const bool are_numbers = std::ranges::all_of(names, [](auto& name) { return start_of_number(name) == 0; });
  if (!is_list && std::ssize(names) != saved.outputs && are_numbers) names = numbered(saved.outputs);
  if (std::ssize(names) != saved.outputs) {
    fail<InputError>("--classes {} gives {} classes, but the head in {} has {} outputs", order, names.size(),
                     saved.file.path, saved.outputs);
  }
  if (order == "sorted") std::ranges::sort(names);
  if (order != "numeric") return names;
  if (!differ_in_a_number(names)) fail<InputError>("--classes numeric: the data's classes are not numbered");
  return in_numeric_order(names);
}

}  // namespace

Names classes_of_head(const SavedModel& saved, const ClassifierSettings& settings, const Names& of_data,
                      Names& notices) {
  const std::string& path = saved.file.path;
  if (!settings.classes.empty()) return classes_by_flag(settings.classes, saved, of_data);
  if (saved.outputs == 0 && settings.trains()) return {};
  if (saved.outputs == 0 && !saved.card) {
    fail<InputError>("{} holds no last layer of {}, so it serves only for fine-tuning", path, settings.model);
  }
  if (!saved.classes.empty()) return saved.classes;

  const bool as_many = saved.outputs == std::ssize(of_data);
  if (!as_many && settings.trains()) return {};
  if (differ_in_a_number(of_data) && in_numeric_order(of_data) != of_data) {
    fail<InputError>(
        "{} names no classes, and the data's could be in either order, since 10 sorts before 2. Give {}",
        path, kAdvice);
  }
  notices.push_back(fmt::format("{} names no classes, so they are {}. --classes gives another order.", path,
                                as_many ? "taken to be the data's, in its order" : "numbered from 0"));
  return as_many ? of_data : numbered(saved.outputs);
}

std::vector<int64_t> rows_of(const Names& wanted, const Names& saved) {
  std::vector<int64_t> rows(wanted.size(), -1);
  // Letter case may differ, unless it is what tells two classes apart.
  for (const auto spelling : {composed, case_folded}) {
    const std::set<int64_t> taken(rows.begin(), rows.end());
    std::map<std::string, int64_t> free_rows;
    for (int64_t row = 0; row < std::ssize(saved); ++row) {
      if (!taken.contains(row)) free_rows.emplace(spelling(saved[row]), row);
    }
    for (size_t index = 0; index < rows.size(); ++index) {
      if (rows[index] >= 0) continue;
      // Saving replaced whatever is not UTF-8 in a name.
      if (const auto found = free_rows.extract(spelling(repair_utf8(wanted[index]))))
        rows[index] = found.mapped();
    }
  }
  return rows;
}

void adopt_classes(DataSplits& data, const Names& saved, const std::string& path) {
  const std::vector<int64_t> rows = rows_of(data.classes, saved);
  for (Dataset* set : {&data.validation, &data.test}) {
    for (Sample& sample : set->samples) {
      if (rows[sample.label] < 0) {
        fail<InputError>(
            "{} has {} classes, such as {}, and the data's class {} (one of {}) is not among them", path,
            saved.size(), shown(saved.front()), shown(data.classes[sample.label]), data.classes.size());
      }
      sample.label = static_cast<int32_t>(rows[sample.label]);
    }
  }
  data.classes = saved;
}

}  // namespace ringlet
