// NumPy arrays in one archive or in several files. Their names tell what they are: Keras has x_train and
// y_train, MedMNIST train_images and train_labels, and KMNIST a file for each, such as kmnist-train-imgs.npz.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/memory_limit.hpp>
#include <ringlet/data/bytes.hpp>
#include <ringlet/data/readers/arrays.hpp>
#include <ringlet/data/readers/split_files.hpp>
#include <ringlet/io/npy.hpp>
#include <ringlet/io/zip_archive.hpp>

namespace ringlet {
namespace {

enum class Role { unknown, images, labels, label_names };

struct Member {
  Path file;
  std::string name;
  NumpyArray array;
};

// "xtrain" as "x" and "train".
std::vector<std::string> parts_of(std::string_view name) {
  std::vector<std::string> words;
  for (const std::string& word : words_of(name)) {
    const auto is_axis = [](char letter) { return letter == 'x' || letter == 'y'; };
    if (is_axis(word.front()) && split_in(word.substr(1))) {
      words.insert(words.end(), {word.substr(0, 1), word.substr(1)});
    } else if (is_axis(word.back()) && split_in(word.substr(0, word.size() - 1))) {
      words.insert(words.end(), {word.substr(0, word.size() - 1), word.substr(word.size() - 1)});
    } else {
      words.push_back(word);
    }
  }
  return words;
}

std::optional<Split> split_of(std::string_view name) {
  const std::optional<SplitName> named = split_in(fmt::format("{}", fmt::join(parts_of(name), " ")));
  return named ? std::optional(named->split) : std::nullopt;
}

Role role_of(std::string_view name) {
  const std::vector<std::string> words = parts_of(name);
  const auto has = [&](std::initializer_list<std::string_view> wanted) {
    return std::ranges::find_first_of(words, wanted) != words.end();
  };
  if (has({"names"}) && has({"class", "label", "target"})) return Role::label_names;
  if (has({"y", "label", "labels", "target", "targets"})) return Role::labels;
  return has({"x", "image", "images", "img", "imgs", "data", "inputs", "pixels"}) ? Role::images
                                                                                  : Role::unknown;
}

Role role_of(const Member& member) {
  const Role named = role_of(member.name);
  if (named != Role::unknown) return named;
  // np.savez(file, images, labels) numbers its arrays.
  if (member.name == "arr_1") return Role::labels;
  return member.name == "arr_0" || member.array.shape.size() >= 3 ? Role::images : Role::unknown;
}

// What the files of one set have in common: their names without the words for split and role.
std::string family_of(const Path& file) {
  std::string family;
  for (const std::string& word : parts_of(file.stem().string())) {
    if (!split_in(word) && role_of(word) == Role::unknown) family += word + ' ';
  }
  std::ranges::copy_if(file.stem().string(), std::back_inserter(family),
                       [](char c) { return c >= '0' && c <= '9'; });
  return family;
}

std::vector<Member> members_of(const Path& file) {
  if (!is_zip(InputFile(file).head(8))) return {{file, file.stem(), read_npy(file)}};
  std::vector<Member> members;
  for (auto& [name, array] : read_npz(file)) members.push_back({file, name, std::move(array)});
  if (members.size() == 1 && members[0].name == "arr_0") members[0].name = file.stem();
  return members;
}

std::vector<Path> files_of_set(const Path& path, const Reading& reading) {
  std::map<std::string, std::vector<Path>> families;
  const Path folder = is_folder(path) ? path : path.parent_path();
  for (const std::string& name : files_ending_in(path, {".npz", ".npy"})) {
    families[family_of(name)].push_back(folder / name);
  }
  if (is_folder(path)) {
    std::vector<std::string> choices;
    choices.reserve(families.size());
    for (const auto& [family, files] : families) choices.push_back(files.front());
    if (choices.size() > 1) ask_which(path, "NumPy sets", choices);
    return families.empty() ? std::vector<Path>() : families.begin()->second;
  }
  const std::string head = InputFile(path).head(8);
  if (!is_npy(head) && !(is_zip(head) && !read_npz(path).empty())) return {};
  // A training file brings the other splits, and any other file only its own images or labels.
  std::vector<Path> files = {path};
  const std::optional<Split> own = split_of(path.stem().string());
  for (const Path& file : families[family_of(path)]) {
    const std::optional<Split> split = split_of(file.stem().string());
    const bool is_partner = split == own && role_of(file.stem().string()) != role_of(path.stem().string());
    if (!reading.predicts && (is_partner || (own == Split::train && split && split != own))) {
      files.push_back(file);
    }
  }
  return files;
}

Array load(const NumpyArray& stored) {
  if (!stored.holds_numbers()) {
    fail<InputError>("{} holds {}, not numbers", stored.origin,
                     stored.kind == 'O' ? "Python objects" : "text or records");
  }
  require_memory(static_cast<double>(stored.bytes()), stored.origin);
  const Bytes content(stored.bytes());
  auto* elements = reinterpret_cast<std::byte*>(content.data());
  stored.read({elements, content.size});
  const bool is_bytes = stored.kind == 'u' && stored.element_size == 1;
  return {stored.origin, stored.shape,
          [stored, content, elements](int64_t index) { return stored.number_at(elements, index); },
          is_bytes ? content.memory : nullptr};
}

// Numbers, words, or rows with a single 1.
Labels read_labels(const NumpyArray& stored) {
  const int64_t columns = stored.shape.size() == 2 ? stored.shape[1] : 1;
  const auto refuse = [&] {
    fail<InputError>("{} holds an array of [{}], not one label for each image", stored.origin,
                     fmt::join(stored.shape, ", "));
  };
  if (stored.shape.size() > 2 || columns < 1) refuse();
  if (columns == 1 && (stored.kind == 'S' || stored.kind == 'U')) return {.words = stored.texts()};
  const Array array = load(stored);
  if (columns == 1) return {.numbers = labels_of(array)};
  Labels labels;
  for (int64_t row = 0; row < stored.shape[0]; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const double value = array.at(row * columns + column);
      if (value != 0 && value != 1) refuse();
      if (value == 1) labels.numbers.push_back(column);
    }
    if (std::ssize(labels.numbers) != row + 1) refuse();
  }
  return labels;
}

Part read_part(Split split, const Member& images, const Member* labels, Reading& reading) {
  const std::vector<int64_t>& shape = images.array.shape;
  if (shape.size() < 2 || (shape.size() == 2 && !square_of(shape[1]))) {
    fail<InputError>("{} holds an array of [{}], not a stack of images", images.array.origin,
                     fmt::join(shape, ", "));
  }
  Part part{.split = split, .path = images.file, .member = images.name};
  if (labels != nullptr) {
    const int64_t count = labels->array.shape.empty() ? 0 : labels->array.shape[0];
    if (count != shape[0]) {
      fail<InputError>("{} has {} images, but {} has {} labels", images.array.origin, shape[0],
                       labels->array.origin, count);
    }
  }
  part.rows = images_of(load(images.array), reading);
  if (labels != nullptr) part.labels = read_labels(labels->array);
  return part;
}

}  // namespace

Parts read_numpy_set(const Path& path, Reading& reading) {
  const std::vector<Path> files = files_of_set(path, reading);
  if (files.empty()) return {};
  // A file that the user names is the training set, whatever it is called.
  const bool file_names_count = is_folder(path) || split_of(path.stem().string()) == Split::train;
  std::map<Split, std::map<Role, Member>> found;
  std::vector<std::string> names;
  for (const Path& file : files) {
    for (const Member& member : members_of(file)) {
      names.push_back(member.name);
      const Role role = role_of(member);
      if (role == Role::label_names && !member.array.holds_numbers()) {
        reading.label_names = member.array.texts();
      }
      if (role != Role::images && role != Role::labels) continue;
      std::optional<Split> split = member.name == file.stem() ? std::nullopt : split_of(member.name);
      if (!split && file_names_count) split = split_of(file.stem().string());
      const auto [place, is_new] = found[split.value_or(Split::train)].emplace(role, member);
      if (!is_new) {
        fail<InputError>("{} and {} could both be the {} of one split; keep one of them",
                         place->second.array.origin, member.array.origin,
                         role == Role::images ? "images" : "labels");
      }
    }
  }

  Parts parts;
  for (const auto& [split, members] : found) {
    const bool has_images = members.contains(Role::images), has_labels = members.contains(Role::labels);
    const std::string& origin = members.begin()->second.array.origin;
    if (!has_images) fail<InputError>("{} has no array of images beside it", origin);
    if (reading.predicts) {
      parts.push_back(read_part(split, members.at(Role::images), nullptr, reading));
    } else if (has_labels && split != Split::unlabelled) {
      parts.push_back(read_part(split, members.at(Role::images), &members.at(Role::labels), reading));
    } else if (split == Split::train) {
      fail<InputError>("{} has no array of labels beside it, so it serves only for --predict", origin);
    } else {
      reading.leave_out(origin, "has no labels");
    }
  }
  if (parts.empty()) {
    fail<InputError>("{} has the arrays {}, and none is named as images are, such as x_train or train_images",
                     path.string(), fmt::join(names, ", "));
  }
  return parts;
}

}  // namespace ringlet
