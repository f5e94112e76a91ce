// Stands in for download.cpp in a build without libcurl.
#include <ringlet/data/download/download.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>

namespace ringlet {

void download(std::span<const RemoteFile> /*files*/, const std::string& url, const std::string& folder) {
  fail<InputError>("this build cannot download (RINGLET_DOWNLOAD is off); copy the files from {} into {}",
                   without_password(url), folder);
}

}  // namespace ringlet
