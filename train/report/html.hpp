// The pieces of a page that needs no script and no other file. Users' text goes through `escaped`.
#pragma once

#include <string>
#include <string_view>

#include <ringlet/data/image.hpp>
#include <ringlet/train/report/svg.hpp>

namespace ringlet::html {

using charts::escaped;

// Every page begins so, which tells it from another tool's.
inline constexpr std::string_view kSignature = "<!DOCTYPE html>\n<!-- Written by Ringlet. -->\n";

// `body` is HTML, and `title` is text.
std::string document(const std::string& title, const std::string& body);

// These take text.
std::string paragraph(const std::string& text);
// On one line, cut short where it is long; the whole shows under the mouse.
std::string label(const std::string& text);
// A table's cell with a bar, for a `share` from 0 to 1.
std::string bar_cell(double share);
// The picture itself lies in the tag. Empty if there is none, and in a build without pictures.
std::string picture(const ImageView& image, const std::string& description);
// For other programs to read. No string in `json` can end the element.
std::string data(const std::string& id, const std::string& json);

// As in "1,000,000".
std::string with_commas(int64_t count);

}  // namespace ringlet::html
