// Labelled images, and the functions that read them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <ringlet/data/image.hpp>
#include <ringlet/data/reading_rules.hpp>
#include <ringlet/data/transform.hpp>

namespace ringlet {

struct Sample {
  int32_t image;  // its number in the set's `images`
  int32_t label;
};

struct Dataset {
  std::shared_ptr<const Images> images;
  std::vector<Sample> samples;
  Preprocessing preprocessing;  // at first: the images' own size, and pixels / 255

  int64_t size() const { return std::ssize(samples); }
};

// The sets that have recipes of their own.
enum class KnownSet { other, cifar_10, cifar_100, tiny_imagenet };

struct DataSplits {
  Dataset train, validation, test;
  std::vector<std::string> classes;  // by label
  bool mixed_sizes = false;          // if so, `preprocessing` has a typical one
  KnownSet known = KnownSet::other;
  std::string origin;  // where it was found
  // Of the training data, and of the validation set or else the test set. They are the same wherever those
  // lie.
  std::string fingerprint, scored_fingerprint;
  ReadingRules rules;  // those of the options, and what this data decided
  // For the user: what was changed in the data, and what else is worth knowing.
  std::vector<std::string> corrections, notices;
};

struct ReadOptions {
  // The share that `load_images` makes the test set, where the data has only a training set.
  double held_out = 0.1;
  // Picture files that fit this budget are decoded once. Otherwise each is decoded whenever it is needed.
  int64_t cache_bytes = int64_t{2} << 30;
  bool skip_unreadable = false;
  int threads = 1;
  ReadingRules rules;
};

// The labelled splits of a folder or file in any format of docs/data.md, as they lie: some may be empty.
// Throws an InputError that names the file and the cause.
DataSplits read_splits(const std::string& path, const ReadOptions& options = {});

// The same, but always with a test set: failing one of its own, the validation set or a held-out share.
DataSplits load_images(const std::string& path, const ReadOptions& options = {});

// The same, but with an empty path it takes MNIST from the usual folders. It is an error if none has it.
DataSplits load_mnist(const std::string& path = "", const ReadOptions& options = {});

// Images to predict. Labels are not needed, and those of `images` are 0.
struct Inputs {
  Dataset images;
  // For each sample: a picture's path, or a row's number from 1. Rows of several tables are "TABLE:NUMBER".
  std::vector<std::string> names;
  bool mixed_sizes = false;
  std::vector<std::string> notices;  // corrections among them
};

// Every image in one file or under a folder, in any format that `read_splits` takes.
Inputs read_inputs(const std::string& path, const ReadOptions& options = {});

// Moves about `fraction` of the training set to the test set. An image's side follows from its pixels.
void hold_out(DataSplits& data, double fraction, int threads = 1);

}  // namespace ringlet
