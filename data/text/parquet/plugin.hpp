// What the Parquet plug-in offers. It is the only code that is linked with Apache Arrow.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace ringlet {

// Given the names of the columns, returns the place of the one to read.
using ChooseColumn = std::function<size_t(const std::vector<std::string>&)>;

}  // namespace ringlet

// Appends the column's cells to `rows`, a null as an empty one. It throws a std::exception for a bad file.
extern "C" void ringlet_read_parquet(const std::string& path, const ringlet::ChooseColumn& choose,
                                     std::vector<std::string>& rows);
