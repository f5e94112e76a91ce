#include <ringlet/train/report/console.hpp>

#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include <ringlet/core/printable.hpp>

namespace ringlet {
namespace {

constexpr const char* kClearLine = "\r\033[K";

// A reader that has gone away is no reason to stop training, so errors are ignored.
void put(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

int terminal_columns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

bool understands_escapes() {
  const char* term = std::getenv("TERM");
  return isatty(STDOUT_FILENO) == 1 && (term == nullptr || std::string_view(term) != "dumb");
}

}  // namespace

Console::Console() : is_terminal_(understands_escapes()) {}

bool Console::is_blocked() {
  pollfd output{.fd = STDOUT_FILENO, .events = POLLOUT};
  return poll(&output, 1, 0) == 0;
}

void Console::line(const std::string& text) {
  clear_bar();
  put(printable(text) + "\n");
}

void Console::bar(const std::string& before, double fraction, const std::string& after) {
  // A line that wrapped could not be overwritten.
  const int columns = terminal_columns() - 1;
  const int width = std::clamp(columns - static_cast<int>(before.size() + after.size()) - 4, 5, 30);
  const std::string filled(static_cast<size_t>(std::clamp(fraction, 0.0, 1.0) * width), '=');
  put(kClearLine + fmt::format("{} [{:<{}}] {}", before, filled, width, after).substr(0, columns));
  shows_bar_ = true;
}

void Console::clear_bar() {
  if (std::exchange(shows_bar_, false)) put(kClearLine);
}

}  // namespace ringlet
