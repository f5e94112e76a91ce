// Reading the JSON files of a Hugging Face folder.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <type_traits>

#include <ringlet/core/error.hpp>
#include <ringlet/core/file.hpp>
#include <ringlet/core/memory_limit.hpp>

namespace ringlet {

using Json = nlohmann::json;

// Without the "[json.exception.parse_error.101] " in front.
inline std::string cause_of(const Json::exception& error) {
  const std::string message = error.what();
  return message.substr(message.find(' ') + 1);
}

// The member `key`, or `otherwise` if it is absent or null.
template <class T>
T member_or(const Json& object, const char* key, T otherwise) {
  if (!object.contains(key) || object[key].is_null()) return otherwise;
  try {
    return object[key].get<T>();
  } catch (const Json::exception& error) {
    fail<InputError>("{}: {}", key, cause_of(error));
  }
}

// The same for a number that must lie in a range.
template <class T>
T number_in(const Json& file, const char* key, T otherwise, double low, double high) {
  const double value = member_or<double>(file, key, static_cast<double>(otherwise));
  if (value < low || value > high ||
      (std::is_integral_v<T> && static_cast<double>(static_cast<T>(value)) != value)) {
    fail<InputError>("{} must be a {}number from {} to {}, not {}", key,
                     std::is_integral_v<T> ? "whole " : "", low, high, value);
  }
  return static_cast<T>(value);
}

// Gives `use` the object in the file. Whatever goes wrong, there too, is an InputError that names the file.
template <class Use>
auto with_json_file(const std::string& path, const Use& use) {
  require_memory(16.0 * static_cast<double>(InputFile(path).size()), path);  // for the parsed document
  const std::string text = read_file(path);
  try {
    const Json object = Json::parse(text);
    if (!object.is_object()) fail<InputError>("it holds no JSON object");
    return use(object);
  } catch (const Json::exception& error) {
    const std::string content = describe_content(text);
    if (content != "text") fail<InputError>("{} is not JSON: it is {}", path, content);
    fail<InputError>("{}: {}", path, cause_of(error));
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path, error.what());
  }
}

}  // namespace ringlet
