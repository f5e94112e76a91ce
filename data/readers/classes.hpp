// From labels as files give them to numbered classes.
#pragma once

#include <ringlet/data/readers/readers.hpp>

namespace ringlet {

struct Classes {
  std::vector<std::string> names;
  std::vector<int32_t> labels;  // of the parts' images, end to end
};

// Numbers keep their order. Words are sorted, and those of the first part's split are the classes.
Classes number_classes(const Parts& parts, Reading& reading);

}  // namespace ringlet
