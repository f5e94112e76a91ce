// Stands in for the rest of this folder in a build without it.
#include <ringlet/layers/exported/exported_model.hpp>

#include <ringlet/core/error.hpp>

namespace ringlet {

std::unique_ptr<ExportedModel> load_exported(const std::string& path) {
  fail<InputError>("this build cannot read {} (RINGLET_EXPORTED is off)", path);
}

}  // namespace ringlet
