// Labelled images, and the functions that read them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <ringlet/data/image.hpp>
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

struct DataSplits {
  Dataset train, test;
  std::vector<std::string> classes;  // by label
  bool mixed_sizes = false;          // if so, `preprocessing` has a typical one
  bool is_cifar = false;             // which has a mean and a deviation of its own
  std::string origin;                // where it was found
  std::string fingerprint;           // of the training data, and the same wherever that lies
  // For the user: what was changed in the data, and what else is worth knowing.
  std::vector<std::string> corrections, notices;
};

struct ReadOptions {
  // The share of each class that becomes the test set, where the data has none.
  double held_out = 0.1;
  // Picture files that fit this budget are decoded once. Otherwise each is decoded whenever it is needed.
  int64_t cache_bytes = int64_t{2} << 30;
  bool skip_unreadable = false;
  int threads = 1;
};

// IDX files, a pixel CSV, CIFAR-10's binary files, Tiny-ImageNet or a folder of class folders: the content
// decides. Throws an InputError that names the file and the cause.
DataSplits load_images(const std::string& path, const ReadOptions& options = {});

// The same, but with an empty path it takes MNIST from the usual folders, else Fashion-MNIST from Debian's
// package, else generated digits. `notices` says which.
DataSplits load_mnist(const std::string& path = "", const ReadOptions& options = {});

// Moves `fraction` of each class to the test set. The choice depends on the data alone.
void hold_out(DataSplits& data, double fraction);

}  // namespace ringlet
