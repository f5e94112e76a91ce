// Files of token ids: nanoGPT's, which are bare little-endian numbers in a .bin, and llm.c's, with a header.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace ringlet {

bool is_token_file(const std::string& path);

// Gives `take` the ids, some at a time, and the share of the file that has been read. An id that the
// vocabulary lacks is an InputError. Returns notices for the user.
std::vector<std::string> read_token_file(const std::string& path, int64_t vocabulary_size,
                                         const std::function<void(std::span<const int32_t>, double)>& take);

}  // namespace ringlet
