// The errors that Ringlet throws. `launch` prints them and turns them into an exit status.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace ringlet {

// Exit status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A bad flag or a bad file: exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace ringlet
