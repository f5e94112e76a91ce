// Looking through folders, past what operating systems and notebooks leave in them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ringlet {

using Path = std::filesystem::path;

// Names, sorted by their bytes, as Python sorts them.
struct Listing {
  std::vector<std::string> folders, files;
  std::vector<std::string> broken_links;  // which are among the files too
};

// Follows links. What is not a folder lists nothing. A folder that cannot be
// read throws an InputError, unless it is only `searched` on the off chance.
Listing list_folder(const Path& folder, bool searched = false);

[[noreturn]] void fail_as_broken_link(const Path& link);

bool is_folder(const Path& path);
bool is_file(const Path& path);
// "." for a bare name.
Path folder_of(const Path& file);

}  // namespace ringlet
