// Images of one size with whole numbers for labels: what IDX files, pixel CSVs and CIFAR-10 have in common.
#pragma once

#include <optional>

#include <ringlet/data/dataset.hpp>
#include <ringlet/data/readers/folders.hpp>

namespace ringlet {

struct Table {
  Path path;
  std::shared_ptr<PackedImages> images;
  std::vector<int64_t> labels;  // empty if the file has none
  std::vector<std::string> corrections;
};

// EMNIST stores its images column by column. Only the file's name tells.
void turn_emnist_upright(Table& table);

// Numbers the classes. One of the two may be absent.
DataSplits join_tables(const std::optional<Table>& train, const std::optional<Table>& test);

Table read_pixel_csv(const Path& path);

}  // namespace ringlet
