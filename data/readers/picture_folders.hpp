// Where the pictures lie in a tree of folders, and which of the folders are splits and which classes.
#pragma once

#include <set>

#include <ringlet/data/readers/readers.hpp>

namespace ringlet {

// In `folder` and below, in the order of torchvision's ImageFolder.
std::vector<std::string> pictures_under(const Path& folder, const Reading& reading);

// Throws for a broken link that may stand for a folder. One that is named as a picture is an unreadable
// picture.
void refuse_broken_links(const Path& folder, const Listing& listing, const Reading& reading);

// Names each folder of pictures under `root` that is not in `used`, or on the way to one that is.
void name_unused_folders(const Path& root, const std::set<Path>& used, Reading& reading);

struct FolderLayout {
  Path root, training;               // they are the same if the classes lie at the top
  std::vector<std::string> classes;  // the folders in `training` that are not splits
  // In order of preference. They may turn out to have no labels.
  std::vector<std::pair<Split, Path>> others;
};

FolderLayout find_layout(const Path& folder, const Reading& reading);

}  // namespace ringlet
