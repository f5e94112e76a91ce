// The program's own symbol table, which gives kernels their names and `__shared__` variables their bounds.
#pragma once

#include <cstdint>
#include <string>

namespace ringlet::sim {

struct Symbol {
  uintptr_t start = 0, end = 0;
  const char* mangled = "";

  // Without namespaces and parameters: `sum_kernel`, or `tile` for a kernel's variable.
  std::string name() const;
};

// The function or variable that holds `address`, or null.
const Symbol* symbol_at(uintptr_t address);
// False in a stripped program.
bool has_symbols();

}  // namespace ringlet::sim
