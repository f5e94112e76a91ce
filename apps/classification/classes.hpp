// Which class each row of a saved head stands for.
#pragma once

#include <string>
#include <vector>

#include <apps/classification/classifier_settings.hpp>
#include <apps/classification/saved_model.hpp>

namespace ringlet {

// By --classes, else as saved, else by the data's order where that is plain, else numbered. In training it is
// empty if the head is of no use.
std::vector<std::string> classes_of_head(const SavedModel& saved, const ClassifierSettings& settings,
                                         const std::vector<std::string>& of_data,
                                         std::vector<std::string>& notices);

// For each of `wanted`, its row among `saved`, or -1.
std::vector<int64_t> rows_of(const std::vector<std::string>& wanted, const std::vector<std::string>& saved);

// For --eval: numbers the scored samples' classes as the weights in `path` do.
void adopt_classes(DataSplits& data, const std::vector<std::string>& saved, const std::string& path);

}  // namespace ringlet
