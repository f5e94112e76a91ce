// Command-line flags. `-` and `_` are interchangeable in their names.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ringlet {

struct Range {
  double low = std::numeric_limits<double>::lowest();
  double high = std::numeric_limits<double>::max();
};

// Each flag writes into a variable of the caller's, whose value beforehand is the default. `names` may list
// aliases, as in "--nproc,--nproc-per-node".
class Flags {
 public:
  explicit Flags(const std::string& description = "");
  ~Flags();
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;

  // The heading under which --help lists the flags added from now on.
  void section(const std::string& heading);

  // T is int, int64_t or double, or a std::optional of one, for a flag whose default depends on others.
  template <class T>
  void number(const std::string& names, T& value, const std::string& help, Range range = {});
  void text(const std::string& names, std::string& value, const std::string& help);
  // For the text of a prompt, which may be empty.
  void text(const std::string& names, std::optional<std::string>& value, const std::string& help);
  void choice(const std::string& names, std::string& value, const std::vector<std::string>& choices,
              const std::string& help);
  // A flag without a value, which sets `value` to `when_given`.
  void toggle(const std::string& names, bool& value, const std::string& help, bool when_given = true);
  // Another name for the flag `name`.
  void alias(const std::string& name, const std::string& other);

  // Returns false after --help or --version. Throws an InputError for an unknown flag or a bad value.
  bool parse(int argc, const char* const* argv);
  bool given(const std::string& name) const;
  // Every flag's present value as JSON text, under its first name: "--batch-size" as "batch_size".
  std::map<std::string, std::string> values() const;

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace ringlet
