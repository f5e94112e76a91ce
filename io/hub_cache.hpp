// Finds a model by its name on the Hugging Face hub, in the cache that Hugging Face's own tools fill.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ringlet {

// What a program needs of a model.
struct HubNeeds {
  std::vector<std::string> files;  // two or more names or patterns, for the command that fetches them
  std::function<bool(const std::string& folder)> are_in;
};

// `name` itself if it is a folder, and else that model's folder in the cache. Nothing is downloaded: the
// InputError gives the command that does that, or says that there is no such file if `name` is no hub name.
std::string find_model_folder(const std::string& name, const HubNeeds& needs);

}  // namespace ringlet
