// Standard output: lines, and below them a progress bar if it is a terminal.
#pragma once

#include <string>

namespace ringlet {

class Console {
 public:
  Console();
  ~Console() { clear_bar(); }
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  bool is_terminal() const { return is_terminal_; }
  // Whether writing would wait, as for a paused terminal or a pager.
  static bool is_blocked();
  void line(const std::string& text);
  // Draws "before [=====     ] after" over the last bar. Only for a terminal.
  void bar(const std::string& before, double fraction, const std::string& after);

 private:
  void clear_bar();

  bool is_terminal_;
  bool shows_bar_ = false;
};

}  // namespace ringlet
