// A fuzz target: one parser and inputs that it accepts. libFuzzer and the seeded pass run the same targets.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ringlet {

// Defining one registers it.
struct FuzzTarget {
  using Seeds = std::vector<std::string>;

  // `parse` may refuse its input with an InputError. Any other exception is a fault.
  FuzzTarget(const char* name, Seeds (*seeds)(), void (*parse)(const std::string&));
  static std::vector<const FuzzTarget*>& all();

  bool accepts(const std::string& input) const;

  const char* name;
  Seeds (*seeds)();
  void (*parse)(const std::string&);
};

// The content of these files in seeds/.
FuzzTarget::Seeds seed_files(const std::vector<std::string>& names);

// For what must hold of a parser's result.
void expect(bool holds, const char* what);

struct NamedBytes {
  std::string name, bytes;
};

// Calls `read` on a folder that holds just these files, and expects a refusal to name the folder or a file.
void with_files(const std::vector<NamedBytes>& files,
                const std::function<void(const std::string& folder)>& read);

}  // namespace ringlet
