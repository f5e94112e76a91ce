#include <ringlet/data/readers/folders.hpp>

#include <algorithm>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

bool is_litter(std::string_view name) {
  constexpr std::string_view kLitter[] = {"__MACOSX", "__pycache__",  "Thumbs.db", "desktop.ini",
                                          "@eaDir",   "$RECYCLE.BIN", "lost+found"};
  return name.starts_with('.') || std::ranges::find(kLitter, name) != std::end(kLitter);
}

}  // namespace

Listing list_folder(const Path& folder, bool searched) {
  Listing listing;
  std::error_code problem, ignored;
  for (std::filesystem::directory_iterator entry(folder, problem), end; entry != end;
       entry.increment(problem)) {
    std::string name = entry->path().filename();
    if (is_litter(name)) continue;
    if (entry->is_symlink(ignored) && !entry->exists(ignored)) listing.broken_links.push_back(name);
    (entry->is_directory(ignored) ? listing.folders : listing.files).push_back(std::move(name));
  }
  if (problem && !searched && is_folder(folder)) {
    fail<InputError>("cannot read {}: {}", folder.string(), problem.message());
  }
  std::ranges::sort(listing.folders);
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.broken_links);
  return listing;
}

void fail_as_broken_link(const Path& link) {
  std::error_code ignored;
  fail<InputError>("{} is a link to {}, which cannot be reached. Is a disk not mounted?", link.string(),
                   read_symlink(link, ignored).string());
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return is_directory(path, ignored);
}

bool is_file(const Path& path) {
  std::error_code ignored;
  return is_regular_file(path, ignored);
}

Path folder_of(const Path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

}  // namespace ringlet
