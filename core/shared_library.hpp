// Opens a library on first use. Linking NVIDIA's would cost every process 70 ms and 200 MiB.
#pragma once

#include <functional>
#include <string>

namespace ringlet {

// The library stays loaded until the process ends.
class SharedLibrary {
 public:
  // Says why a copy that loads must be passed over, or returns nothing.
  using Objection = std::function<std::string(const SharedLibrary&)>;

  // Looks where the loader does, then in the CUDA toolkit, then in the wheels that pip or conda installed.
  // Throws an Error that lists where it looked and ends with `remedy`.
  SharedLibrary(const std::string& file_name, const std::string& remedy, const Objection& objection = {});

  std::string path() const;

  // Throws an Error if the library has no such function.
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  std::string file_name_;
  void* handle_ = nullptr;
};

// A function with the type that its header declares.
#define RINGLET_SYMBOL(library, name) (library).function<decltype(name)>(#name)

}  // namespace ringlet
