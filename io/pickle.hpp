// Reads a Python pickle as inert data. What Python would import or call is only noted.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include <ringlet/io/byte_cursor.hpp>

namespace ringlet {

struct PickleValue {
  enum class Kind {
    other,       // None, a float, a very long integer
    integer,     // or a bool
    text,        // or bytes
    sequence,    // a tuple, list or set
    dictionary,  // see `items`
    name,        // `text` is the name and `module` its module
    call,        // of `callee` with `arguments`: any other object
    reference,   // to something outside the pickle; `arguments` says what
  };

  Kind kind = Kind::other;
  int64_t integer = 0;
  std::string_view text, module;
  // A sequence's elements, or the keys and values of a dictionary in turn. A call's result may have either.
  std::vector<PickleValue*> items;
  bool has_keys = false;
  const PickleValue* callee = nullptr;
  const PickleValue* arguments = nullptr;
  const PickleValue* attributes = nullptr;

  // One of `items`, or null if there is none of this kind.
  const PickleValue* at(size_t index, Kind wanted) const;
  // A dictionary's value under a key of text or bytes, or null.
  const PickleValue* find(std::string_view key) const;
};

// Its values may refer to each other in cycles, and their texts point into the bytes that were read.
class Pickle {
 public:
  // Reads one pickle, and leaves `input` behind it.
  explicit Pickle(ByteCursor& input);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }

 private:
  std::deque<PickleValue> values_;
  std::deque<std::string> decoded_;  // the bytes that protocol 2 spells as text
  const PickleValue* root_;
};

// `head` is the start of a file.
inline bool is_pickle(std::string_view head) {
  return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

}  // namespace ringlet
