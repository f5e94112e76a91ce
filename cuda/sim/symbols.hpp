// The program's own symbol table, which gives kernels their names and `__shared__` variables their bounds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ringlet::sim {

struct Symbol {
  uintptr_t start = 0, end = 0;
  const char* mangled = "";
  int file = 0;  // tells apart the private symbols of two source files

  // Without namespaces and parameters: `sum_kernel`, or `tile` for a kernel's variable.
  std::string name() const;
  bool is_declared_in_a_function() const { return std::string_view(mangled).starts_with("_ZZ"); }
  // Whether it is a `__shared__` variable that `function` declares.
  bool is_shared_in(const Symbol& function) const;
};

// The function or variable that holds `address`, or null.
const Symbol* symbol_at(uintptr_t address);

// Of the `__shared__` variables that the kernel itself declares.
size_t static_shared_bytes(uintptr_t kernel);

// `zeroed` is the part that holds the variables which start as zeros.
enum class ProgramPart { none, zeroed, zeroed_and_stripped, other };
ProgramPart program_part_at(uintptr_t address);

}  // namespace ringlet::sim
