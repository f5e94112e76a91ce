// Reads the documents of a file a piece at a time, so that its size does not matter.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ringlet/data/text/tables.hpp>
#include <ringlet/data/text/tokenizer.hpp>

namespace ringlet {

// A document, or a part of a long one that is cut where the tokens of the parts are those of the whole.
struct TextPiece {
  std::string text;
  bool begins = true, ends = true;
};

// `done` is the share of the file that has been read.
using TakePiece = std::function<void(TextPiece piece, double done)>;

// A table's row is a document, and so is a whole file of plain text, whose line ends become LF. Blank ones
// are dropped, and none ends with the tokenizer's mark. Returns notices for the user.
std::vector<std::string> read_running_text(ColumnRequest request, const Tokenizer& tokenizer,
                                           const TakePiece& take);

}  // namespace ringlet
