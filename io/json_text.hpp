// Single JSON values as text, for files that are written a line at a time.
#pragma once

#include <string>

namespace ringlet {

// Quoted and escaped. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(const std::string& text);
// The shortest text that reads back exactly, or null, since JSON has no NaN.
std::string json_number(double number);

}  // namespace ringlet
