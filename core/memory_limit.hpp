// How much host memory a rank may take, so that an input which cannot fit is refused before it fills memory.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ringlet {

// In bytes, with swap, and within the limits of this process's control groups.
struct SystemMemory {
  size_t capacity;
  size_t available;  // the page cache counts, since the system gives it up
};

// `root` is where /proc and /sys are found. What cannot be read sets no limit.
SystemMemory system_memory(const std::string& root = "");

// Each of the host's ranks reads the same input, so each gets an equal share. `launch` calls this.
void share_memory_among(int ranks);

// What this rank may still take: the rest of its share, within what is free and within `ulimit -v` and `-d`.
size_t spare_memory(const std::string& root = "");

// Throws an InputError unless `bytes` more are spare. `what` names the file or flag: the message goes on with
// "needs 3.2 GiB of memory". A double holds any product of sizes. Under 16 MiB the call costs nothing.
void require_memory(double bytes, std::string_view what);

// As in "3.2 GiB".
std::string size_text(double bytes);

}  // namespace ringlet
