#include <ringlet/train/run_description.hpp>

#include <fmt/core.h>

#include <cerrno>
#include <filesystem>

#include <nlohmann/json.hpp>

#include <ringlet/core/backend.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/version.hpp>
#include <ringlet/io/json_text.hpp>

namespace ringlet {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kLargestDescription = 16 << 20;

std::string json_object(const Metadata& members, const std::string& indent) {
  std::string text;
  for (const auto& [key, value] : members) {
    text += fmt::format("{}\n{}  {}: {}", text.empty() ? "" : ",", indent, json_string(key), value);
  }
  return "{" + text + "\n" + indent + "}";
}

// Nothing that Ringlet writes is deeper, and printing JSON takes a call for each level.
Json parse_shallow(std::string_view text) {
  const auto keep = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) { return depth <= 3; };
  return Json::parse(text, keep, false);
}

Metadata members_of(const Json& object) {
  Metadata members;
  for (const auto& [key, value] : object.items()) members[key] = value.dump();
  return members;
}

}  // namespace

std::string describe_run(World& world, const RunDescription& run, int64_t samples) {
  constexpr const char* kDevices[] = {"cpu", "cuda", "sim"};
  const Metadata data = {{"fingerprint", json_string(run.fingerprint)}, {"samples", std::to_string(samples)}};
  const Metadata hardware = {{"device", json_string(kDevices[static_cast<int>(world.device())])},
                             {"description", json_string(backend().description())},
                             {"ranks", std::to_string(world.size())},
                             {"ranks_on_this_host", std::to_string(world.local_size())},
                             {"threads_per_rank", std::to_string(world.threads())},
                             {"backend", json_string(world.group().name())}};
  const Metadata whole = {{"program", json_string(program_invocation_short_name)},
                          {"version", json_string(version())},
                          {"settings", json_object(run.settings, "  ")},
                          {"given", json_object(run.given, "  ")},
                          {"data", json_object(data, "  ")},
                          {"hardware", json_object(hardware, "  ")}};
  return json_object(whole, "") + "\n";
}

std::optional<RunDescription> read_run_description(const std::string& folder) {
  const std::string path = folder + "/run.json";
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return std::nullopt;
  Json run = parse_shallow(InputFile(path).head(kLargestDescription));
  if (!run.is_object() || !run["program"].is_string() || !run["settings"].is_object() ||
      !run["hardware"].is_object() || !run["data"].is_object() || !run["data"]["fingerprint"].is_string()) {
    return std::nullopt;
  }
  Metadata about = members_of(run["hardware"]);
  for (const char* key : {"program", "version"}) about[key] = run[key].dump();
  about["training_samples"] = run["data"]["samples"].dump();
  about["data_fingerprint"] = run["data"]["fingerprint"].dump();
  return RunDescription{run["data"]["fingerprint"].get<std::string>(), members_of(run["settings"]),
                        members_of(run["given"]), about};
}

std::optional<Metadata> json_members(std::string_view text) {
  const Json object = parse_shallow(text);
  return object.is_object() ? std::optional(members_of(object)) : std::nullopt;
}

Metadata given_flags(const Flags& flags) {
  Metadata given;
  for (const Flags::State& flag : flags.states()) {
    if (flag.is_transient || flag.words.empty()) continue;
    given[flag.name] = Json(flag.words).dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  return given;
}

std::map<std::string, Flags::Words> words_of(const Metadata& values) {
  std::map<std::string, Flags::Words> all;
  for (const auto& [name, text] : values) {
    const Json value = parse_shallow(text);
    if (value.is_null() || value.is_discarded()) continue;
    Flags::Words& words = all[name];
    // A single value is a range of one.
    for (const Json& element : value)
      words.push_back(element.is_string() ? element.get<std::string>() : element.dump());
  }
  return all;
}

}  // namespace ringlet
