// The program's own symbol table, which gives kernels their names and `__shared__` variables their bounds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ringlet::sim {

struct Symbol {
  uintptr_t start = 0, end = 0;
  const char* mangled = "";

  // Without namespaces and parameters: `sum_kernel`, or `tile` for a kernel's variable.
  std::string name() const;
  bool is_declared_in_a_function() const { return std::string_view(mangled).starts_with("_ZZ"); }
};

// The function or variable that holds `address`, or null.
const Symbol* symbol_at(uintptr_t address);

// `zeroed` is the part that holds the variables which start as zeros.
enum class ProgramPart { none, zeroed, zeroed_and_stripped, other };
ProgramPart program_part_at(uintptr_t address);

}  // namespace ringlet::sim
