// What the files beside a file of weights say of it. Only the keys that matter here are read.
#include <apps/classification/checked_json.hpp>
#include <apps/classification/saved_model.hpp>
#include <ringlet/core/printable.hpp>
#include <ringlet/data/encoding.hpp>
#include <ringlet/data/readers/folders.hpp>

namespace ringlet {
namespace {

constexpr double kLeastCrop = 0.05, kUsualCrop = 0.875;

bool has(const Json& object, const char* key) { return object.contains(key) && !object.at(key).is_null(); }

Interpolation interpolation_named(const std::string& name) {
  if (name == "bilinear") return Interpolation::bilinear;
  if (name == "bicubic") return Interpolation::bicubic;
  fail<InputError>("its interpolation is {}, and Ringlet has only bilinear and bicubic", shown(name));
}

void set_cropped(SavedModel& saved, Preprocessing& steps, double fraction) {
  saved.crop_fraction = fraction;
  steps.shorter_side = static_cast<int>(std::min(steps.size.height, steps.size.width) / fraction);
}

// Defaults are those of timm's `resolve_data_config`.
Preprocessing read_timm(const Json& config, SavedModel& saved) {
  const Json& size = config.at("input_size");
  Preprocessing steps{.size = {3, side_of(size.at(1), "input_size"), side_of(size.at(2), "input_size")},
                      .mean = mean_of(config.at("mean"), "mean"),
                      .deviation = deviation_of(config.at("std"), "std"),
                      .interpolation = interpolation_named(config.value("interpolation", "bicubic"))};
  const double crop =
      has(config, "crop_pct") ? number_of(config.at("crop_pct"), "crop_pct", kLeastCrop, 1) : kUsualCrop;
  const std::string mode = config.value("crop_mode", "center");
  if (mode == "center") {
    set_cropped(saved, steps, crop);
  } else if (mode != "squash" || crop != 1) {
    fail<InputError>("its crop_mode is {}, and Ringlet has only center, and squash with no crop",
                     shown(mode));
  }
  return steps;
}

// A number, {"shortest_edge": n}, or {"height": h, "width": w}.
ImageSize size_of(const Json& size, const char* name) {
  if (has(size, "height")) return {3, side_of(size.at("height"), name), side_of(size.at("width"), name)};
  const int side = side_of(has(size, "shortest_edge") ? size.at("shortest_edge") : size, name);
  return {3, side, side};
}

// The settings of one of transformers' image processors.
Preprocessing read_processor(const Json& config, SavedModel& saved) {
  Preprocessing steps{.size = size_of(config.at("size"), "size")};
  const int side = std::min(steps.size.height, steps.size.width);
  constexpr int kStretchedFrom = 384;  // in ConvNeXT's processor, which ResNets use
  if (has(config, "crop_pct")) {
    const double crop = number_of(config.at("crop_pct"), "crop_pct", kLeastCrop, 1);
    if (side < kStretchedFrom) set_cropped(saved, steps, crop);
  } else if (has(config, "crop_size") && config.value("do_center_crop", true)) {
    steps.size = size_of(config.at("crop_size"), "crop_size");
    steps.shorter_side = side;
  } else if (has(config.at("size"), "shortest_edge")) {
    steps.shorter_side = side;
  }

  const int filter = has(config, "resample") ? side_of(config.at("resample"), "resample", 0) : 2;  // Pillow's
  steps.interpolation =
      interpolation_named(filter == 2 ? "bilinear" : (filter == 3 ? "bicubic" : std::to_string(filter)));
  if (config.value("do_normalize", true)) {
    steps.mean = mean_of(config.at("image_mean"), "image_mean");
    steps.deviation = deviation_of(config.at("image_std"), "image_std");
  }
  // Ours are of pixel / 255.
  double white = 255;
  if (config.value("do_rescale", true)) {
    white = has(config, "rescale_factor")
                ? 255 * number_of(config.at("rescale_factor"), "rescale_factor", 1e-6, 1)
                : 1;
  }
  for (auto* values : {&steps.mean, &steps.deviation}) {
    for (float& value : *values) value /= static_cast<float>(white);
  }
  return steps;
}

// A list, or names by their numbers. transformers invents LABEL_0 and so on, which say nothing.
std::vector<std::string> read_names(const Json& names) {
  std::vector<std::string> classes;
  classes.reserve(names.size());
  for (size_t row = 0; row < names.size(); ++row) {
    classes.push_back((names.is_array() ? names.at(row) : names.at(std::to_string(row))).get<std::string>());
  }
  if (!classes.empty() && classes.front() == "LABEL_0") classes.clear();
  return classes;
}

void read_config(const Json& config, const Path& path, SavedModel& saved) {
  // Older timm wrote its preprocessing at the top.
  const Json& timm = has(config, "pretrained_cfg") ? config.at("pretrained_cfg") : config;
  if (has(timm, "input_size") && has(timm, "mean")) {
    saved.preprocessing = read_timm(timm, saved);
    saved.preprocessing_source = path;
  }
  for (const char* key : {"id2label", "labels", "label_names"}) {
    if (has(config, key) && config.at(key).is_structured()) saved.classes = read_names(config.at(key));
  }
  if (!saved.classes.empty() && saved.outputs > 0 && std::ssize(saved.classes) != saved.outputs) {
    fail<InputError>("it names {} classes, but the head in {} has {} outputs", saved.classes.size(),
                     saved.file.path, saved.outputs);
  }
}

void read_run(const Json& run, ModelCard& card, int64_t& samples) {
  const Json& data = run.at("data");
  if (data.at("fingerprint").get<std::string>().find(card.trained_on) == std::string::npos) return;
  samples = static_cast<int64_t>(number_of(data.at("samples"), "samples", 0, 1e12));
  const Json& settings = run.at("settings");
  if (has(settings, "val_fraction")) {
    card.split.fraction = number_of(settings.at("val_fraction"), "val_fraction", 0, 1);
  }
}

}  // namespace

void read_files_beside(SavedModel& saved) {
  const auto read = [&](const char* name, const auto& use) {
    const Path path = Path(saved.file.path).replace_filename(name);
    if (!is_file(path)) return;
    const std::string text = read_text_file(path);
    naming_errors(path, [&] { use(Json::parse(text), path); });
  };
  if (saved.card) {
    ModelCard& card = *saved.card;
    if (card.split.fraction || card.trained_on.empty()) return;
    return read("run.json",
                [&](const Json& run, const Path&) { read_run(run, card, saved.format_1_samples); });
  }
  read("config.json", [&](const Json& config, const Path& path) { read_config(config, path, saved); });
  if (saved.preprocessing) return;
  read("preprocessor_config.json", [&](const Json& config, const Path& path) {
    saved.preprocessing = read_processor(config, saved);
    saved.preprocessing_source = path;
  });
}

}  // namespace ringlet
