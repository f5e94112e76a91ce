// What /proc says of other processes, for launchers that start a rank through a script.
#pragma once

#include <sys/types.h>

#include <optional>

namespace ringlet {

// The nearest ancestor that did not itself start with this process's value of the variable.
pid_t ancestor_that_set(const char* name);
bool is_ancestor(pid_t pid);
// Empty if there is no such process.
std::optional<bool> has_terminal(pid_t pid);

}  // namespace ringlet
