// The system's limits on open files and on processes, which errors from deep down do not name.
#pragma once

#include <string>

namespace ringlet {

// Lifts the soft limit on open files if a rank with so many connections needs that, and throws if it cannot.
void require_descriptors(int connections);

// An error's text. If its cause is one of these limits, that replaces whatever advice followed the cause.
std::string naming_the_limit(const std::string& text);

}  // namespace ringlet
