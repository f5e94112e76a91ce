#include <ringlet/cuda/sim/source_lines.hpp>

#ifdef RINGLET_HAS_BACKTRACE

#include <backtrace.h>
#include <fmt/core.h>

#include <cstdint>
#include <string_view>

namespace ringlet::sim {
namespace {

void ignore_error(void* /*text*/, const char* /*message*/, int /*number*/) {}

backtrace_state* line_tables() {
  static backtrace_state* const state = backtrace_create_state(nullptr, 0, ignore_error, nullptr);
  return state;
}

// Passes over the simulator and the standard library, and stops at the launch.
int add_line(void* lines, uintptr_t /*instruction*/, const char* file, int line, const char* /*function*/) {
  const std::string_view path = file != nullptr ? file : "";
  if (path.ends_with("cuda/runtime.hpp")) return 1;
  const size_t name = path.rfind('/') + 1;
  const bool is_plumbing = path.substr(0, name).ends_with("cuda/sim/") ||
                           path.starts_with("/usr/include/c++") || path.ends_with("sigaction.c");
  if (line == 0 || is_plumbing) return 0;
  auto& text = *static_cast<std::string*>(lines);
  text += fmt::format("{}{}:{}", text.empty() ? " (" : " from ", path.substr(name), line);
  return 0;
}

std::string closed(const std::string& lines) { return lines.empty() ? "" : lines + ")"; }

}  // namespace

std::string lines_of(const void* instruction) {
  std::string lines;
  backtrace_pcinfo(line_tables(), reinterpret_cast<uintptr_t>(instruction) - 1, add_line, ignore_error,
                   &lines);
  return closed(lines);
}

std::string current_lines() {
  std::string lines;
  backtrace_full(line_tables(), 0, add_line, ignore_error, &lines);
  return closed(lines);
}

}  // namespace ringlet::sim

#else

std::string ringlet::sim::lines_of(const void* /*instruction*/) { return ""; }
std::string ringlet::sim::current_lines() { return ""; }

#endif
