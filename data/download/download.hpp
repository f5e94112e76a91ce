// The only code that uses the network for data.
#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace ringlet {

struct RemoteFile {
  const char* name;
  size_t size;
  const char* md5;
};

// Fetches from the folder at `url` the files that `folder` lacks. A file appears only once it is whole and
// has the right checksum, and none is ever replaced. Processes that share `folder` take turns.
void download(std::span<const RemoteFile> files, const std::string& url, const std::string& folder);

}  // namespace ringlet
