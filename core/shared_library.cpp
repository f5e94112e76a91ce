#include <ringlet/core/shared_library.hpp>

#include <dlfcn.h>
#include <glob.h>
#include <link.h>

#include <algorithm>
#include <span>
#include <vector>

#include <ringlet/core/environment.hpp>
#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

// Shell patterns of the folders where toolkits and wheels keep their libraries.
std::vector<std::string> likely_folders() {
  std::vector<std::string> folders;
  for (const std::string& toolkit :
       {variable("CUDA_HOME"), variable("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!toolkit.empty()) folders.push_back(toolkit + "/lib*");
  }

  std::vector<std::string> pythons = {variable("VIRTUAL_ENV"), variable("CONDA_PREFIX")};
  if (!pythons.back().empty()) folders.push_back(pythons.back() + "/lib");
  const std::string path = variable("PATH") + ":";
  for (size_t start = 0, end = 0; (end = path.find(':', start)) != std::string::npos; start = end + 1) {
    const std::string entry = path.substr(start, end - start);
    if (entry.starts_with('/') && entry.ends_with("/bin")) {
      pythons.push_back(entry.substr(0, entry.size() - 4));
    }
  }
  if (!variable("HOME").empty()) pythons.push_back(variable("HOME") + "/.local");
  for (const std::string& python : pythons) {
    if (!python.empty()) folders.push_back(python + "/lib/python3*/*-packages/nvidia/*/lib");
  }
  return folders;
}

std::vector<std::string> matches(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  const std::span paths(found.gl_pathv, found.gl_pathc);
  std::vector<std::string> result(paths.begin(), paths.end());
  globfree(&found);
  return result;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& file_name, const std::string& remedy,
                             const Objection& objection)
    : file_name_(file_name) {
  std::string cause;
  const auto opens = [&](const std::string& candidate) {
    handle_ = dlopen(candidate.c_str(), RTLD_NOW);
    if (handle_ == nullptr) {
      cause = dlerror();
      return false;
    }
    const std::string flaw = objection ? objection(*this) : "";
    if (flaw.empty()) return true;
    cause = fmt::format("{}: {}", path(), flaw);
    dlclose(handle_);
    return false;
  };

  if (opens(file_name)) return;
  std::string places = "\n  the loader's path (LD_LIBRARY_PATH, ldconfig)";
  for (const std::string& folder : likely_folders()) {
    places += "\n  " + folder;
    if (std::ranges::any_of(matches(fmt::format("{}/{}", folder, file_name)), opens)) return;
  }
  fail("cannot load {}: {}. Looked in:{}\n{}", file_name, cause, places, remedy);
}

std::string SharedLibrary::path() const {
  const link_map* loaded = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0 ? loaded->l_name : file_name_;
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail("{} has no function {}: it is too old", file_name_, name);
  return address;
}

}  // namespace ringlet
