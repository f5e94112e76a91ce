// Finds a model by its name on the Hugging Face hub, in the cache that Hugging Face's own tools fill.
#pragma once

#include <string>

namespace ringlet {

// `name` itself if it is a folder. Nothing is downloaded: the error gives the command that does that.
std::string find_model_folder(const std::string& name);

}  // namespace ringlet
