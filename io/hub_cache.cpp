#include <ringlet/io/hub_cache.hpp>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include <ringlet/core/environment.hpp>
#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>

namespace ringlet {
namespace {

namespace fs = std::filesystem;

// As huggingface_hub reads a path from a .env file or a Dockerfile, where no shell has been at work.
std::string expanded(std::string path) {
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, variable("HOME"));
  for (size_t at = path.find('$'); at != path.npos; at = path.find('$', at + 1)) {
    const size_t braces = path[at + 1] == '{' ? 1 : 0, start = at + 1 + braces;
    size_t end = start;
    while (std::isalnum(static_cast<unsigned char>(path[end])) != 0 || path[end] == '_') ++end;
    const std::string value = variable(path.substr(start, end - start).c_str());
    if (value.empty() || (braces > 0 && path[end] != '}')) continue;
    path.replace(at, end + braces - at, value);
    at += value.size() - 1;
  }
  return path;
}

fs::path cache_folder() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {{"HF_HUB_CACHE", ""},
                                                             {"HUGGINGFACE_HUB_CACHE", ""},
                                                             {"HF_HOME", "/hub"},
                                                             {"XDG_CACHE_HOME", "/huggingface/hub"},
                                                             {"HOME", "/.cache/huggingface/hub"}};
  for (const auto& [name, below] : kPlaces) {
    if (const std::string value = variable(name); !value.empty()) return expanded(value) + below;
  }
  return ".cache/huggingface/hub";
}

// "name" or "owner/name". It goes into a command that we suggest, so nothing else may pass.
bool could_be_hub_name(const std::string& name) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("-_./").find(static_cast<char>(c)) != std::string_view::npos;
  };
  const std::string extension = fs::path(name).extension();
  const bool names_a_file =
      extension == ".safetensors" || extension == ".bin" || extension == ".pt" || extension == ".pth";
  return !name.empty() && std::isalnum(static_cast<unsigned char>(name[0])) != 0 && !name.ends_with('/') &&
         std::ranges::count(name, '/') <= 1 && std::ranges::all_of(name, is_allowed) && !names_a_file;
}

// The first models have a short name too, and the cache files a model under the name that fetched it.
std::vector<std::string> names_of(const std::string& name) {
  for (const std::string full :
       {"openai-community/gpt2", "openai-community/gpt2-medium", "openai-community/gpt2-large",
        "openai-community/gpt2-xl", "distilbert/distilgpt2"}) {
    const std::string brief = full.substr(full.find('/') + 1);
    if (name == full || name == brief) return {full, brief};
  }
  return {name};
}

// The folder of the main branch's files, or empty.
fs::path snapshot_of(std::string name) {
  if (const size_t slash = name.find('/'); slash != name.npos) name.replace(slash, 1, "--");
  const fs::path repository = cache_folder() / ("models--" + name);
  if (!fs::exists(repository / "refs/main")) return {};
  const std::string commit = read_file(repository / "refs/main");
  return repository / "snapshots" / commit.substr(0, commit.find_first_of("\r\n"));
}

}  // namespace

std::string find_model_folder(const std::string& name, const HubNeeds& needs) {
  std::error_code error;
  if (fs::is_directory(name, error)) return name;
  if (fs::exists(name, error)) fail<InputError>("{} is a file, but a model is a Hugging Face folder", name);
  if (!could_be_hub_name(name)) fail<InputError>("there is no file or folder {}", name);

  const std::vector<std::string> names = names_of(name);
  const char* state = "not";
  for (const std::string& each : names) {
    const fs::path snapshot = snapshot_of(each);
    if (snapshot.empty()) continue;
    if (needs.are_in(snapshot)) return snapshot;
    state = "only in part";
  }
  // Named, not given to --include, which each version of the command reads in another way.
  std::string files;
  for (const std::string& file : needs.files) files += fmt::format(" '{}'", file);
  fail<InputError>(
      "{} is no folder, and is {} in the Hugging Face cache ({}). To fetch it:\n"
      "  pip install huggingface_hub\n"
      "  hf download {}{}\n"
      "For a model that has no safetensors, add 'pytorch_model*.bin'.",
      name, state, cache_folder().string(), names[0], files);
}

}  // namespace ringlet
