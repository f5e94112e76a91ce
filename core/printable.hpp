// Makes text from users' files safe to show on a terminal.
#pragma once

#include <string>
#include <string_view>

namespace ringlet {

// Control codes, marks that reverse the direction of text, and bytes that are not UTF-8 become escapes such
// as
// \x1b. Line breaks and tabs stay, so a whole message can pass through, and twice does no harm.
std::string printable(std::string_view text);

// One name from a file, for a message: printable, on one line, in quotes, and cut short.
std::string shown(std::string_view name);

// In an argument with an address, as in https://user:password@host, *** replaces all before the host: a token
// may stand there alone.
std::string without_password(std::string_view text);

}  // namespace ringlet
