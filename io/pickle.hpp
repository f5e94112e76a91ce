// Reads a Python pickle as inert data. What Python would import or call is only noted.
#pragma once

#include <cstdint>
#include <deque>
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
};

// Its values may refer to each other in cycles, and their texts point into the bytes that were read.
class Pickle {
 public:
  // Reads one pickle, and leaves `input` behind it.
  explicit Pickle(ByteCursor& input);

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }

 private:
  std::deque<PickleValue> values_;
  const PickleValue* root_;
};

}  // namespace ringlet
