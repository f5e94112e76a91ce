// A program's flags, from the command line, else from --config, else from the run that is being resumed.
// `-` and `_` are interchangeable in their names.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ringlet {

class World;

struct Range {
  double low = std::numeric_limits<double>::lowest();
  double high = std::numeric_limits<double>::max();
};

// By default a flag is equal on all ranks, and a resumed run inherits it or announces a change.
struct Flag {
  // It may differ from host to host, as a path does.
  Flag& local() { return mark(is_local); }
  // It belongs to one job, and is no part of the run: a resume does not inherit it.
  Flag& transient() { return mark(is_transient); }
  // A resume with another value is refused.
  Flag& fixed() { return mark(is_fixed); }
  // It names what the job works on, such as data or weights, so a second value is an error.
  Flag& input() { return mark(is_input); }
  // Its value is never stored or shown.
  Flag& secret() { return mark(is_secret).local().transient(); }

  bool is_local = false, is_transient = false, is_fixed = false, is_input = false, is_secret = false;

 private:
  Flag& mark(bool& property) {
    property = true;
    return *this;
  }
};

// Each flag writes into a variable of the caller's, whose value beforehand is the default. `names` may list
// aliases, as in "--nproc,--nproc-per-node". Of two values for one flag the last holds, with a notice.
class Flags {
 public:
  using Words = std::vector<std::string>;

  explicit Flags(const std::string& description = "");
  ~Flags();
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;

  // The heading under which --help lists the flags added from now on.
  void section(const std::string& heading);
  // The same for flags that give way to a program's own of the same name.
  void shared_section(const std::string& heading);

  // T is int, int64_t or double, or a std::optional of one, for a flag whose default depends on others.
  template <class T>
  Flag& number(const std::string& names, T& value, const std::string& help, Range range = {});
  // Separated by commas, as in --betas 0.9,0.95.
  Flag& numbers(const std::string& names, std::vector<double>& values, const std::string& help,
                Range range = {});
  Flag& text(const std::string& names, std::string& value, const std::string& help);
  // For the text of a prompt, which may be empty.
  Flag& text(const std::string& names, std::optional<std::string>& value, const std::string& help);
  // A flag that may be repeated, once for each value.
  Flag& list(const std::string& names, Words& values, const std::string& help);
  Flag& choice(const std::string& names, std::string& value, const Words& choices, const std::string& help);
  // A flag without a value, which sets `value` to `when_given`. --flag=false undoes a file's or a run's.
  Flag& toggle(const std::string& names, bool& value, const std::string& help, bool when_given = true);
  // Another name for the flag `name`.
  void alias(const std::string& name, const std::string& other);
  // Two ways to say one thing: where one is given, the other is not taken from --config or from the run.
  void rivals(const std::string& one, const std::string& other);
  // Rivals that are an error together.
  void exclusive(const std::string& one, const std::string& other);

  // Returns false after --help or --version. Throws an InputError for an unknown flag or a bad value.
  bool parse(int argc, const char* const* argv);

  // Whether the user gave it: to this job, or to the run that it resumes.
  bool given(const std::string& name) const;
  // Whether the user gave it to this job.
  bool given_now(const std::string& name) const;
  // Whether a default must leave it alone: it or its rival was given, or the resumed run has a value for it.
  bool chosen(const std::string& name) const;
  // The flags among `names` that were given to this job. A section's heading stands for all of its flags.
  Words given_among(const Words& names, const Words& except = {}) const;
  // Throws an InputError if there are any, as in "--lr does not go with --predict" for the mode "--predict".
  void refuse(const Words& names, const std::string& mode, const Words& except = {}) const;

  // Every flag's present value as JSON text, under its first name: "--batch-size" as "batch_size".
  std::map<std::string, std::string> values() const;

  // ---- For Ringlet's own use
  struct State : Flag {
    std::string name, json;
    Words words;  // as the user gave them
  };
  std::vector<State> states() const;
  // Takes a run's flags for those left out here: its `words` where it was given them, else its `values`.
  void inherit(const std::map<std::string, Words>& values, const std::map<std::string, Words>& words);
  // `parsed` runs at the end of `parse`, and `joined` once the ranks have met.
  void set_hooks(std::function<void()> parsed, std::function<void(World&)> joined);
  void join(World& world) const;

 private:
  struct Table;
  std::unique_ptr<Table> table_;
};

}  // namespace ringlet
