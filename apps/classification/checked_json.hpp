// Values from the JSON that comes with weights, checked as they are read.
#pragma once

#include <array>
#include <cmath>
#include <string>

#include <nlohmann/json.hpp>

#include <ringlet/core/error.hpp>

namespace ringlet {

using Json = nlohmann::json;

inline constexpr int kLongestSide = 1 << 14;

// Runs `read`, and puts `source` before whatever it finds wrong.
template <class Read>
auto naming_errors(const std::string& source, const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    fail<InputError>("{}: {}", source, error.what());
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", source, error.what());
  }
}

inline double number_of(const Json& value, const char* name, double low, double high) {
  if (!value.is_number()) fail<InputError>("{} must be a number, not of type {}", name, value.type_name());
  const auto number = value.get<double>();
  if (number < low || number > high) {
    fail<InputError>("{} is {}, which is out of range ({} to {})", name, number, low, high);
  }
  return number;
}

inline int side_of(const Json& value, const char* name, int least = 1) {
  const double number = number_of(value, name, least, kLongestSide);
  if (number != std::floor(number)) fail<InputError>("{} is {}, not a whole number", name, number);
  return static_cast<int>(number);
}

// One number for all channels, or three.
inline std::array<float, 3> channels_of(const Json& values, const char* name, double low) {
  constexpr double kLargest = 1e6;
  if (values.size() != 1 && values.size() != 3) {
    fail<InputError>("{} must have 1 or 3 numbers, not {}", name, values.size());
  }
  std::array<float, 3> numbers{};
  for (size_t channel = 0; channel < numbers.size(); ++channel) {
    const Json& value = values.is_array() ? values[channel % values.size()] : values;
    numbers[channel] = static_cast<float>(number_of(value, name, low, kLargest));
  }
  return numbers;
}

inline std::array<float, 3> mean_of(const Json& values, const char* name) {
  return channels_of(values, name, -1e6);
}
inline std::array<float, 3> deviation_of(const Json& values, const char* name) {
  return channels_of(values, name, 1e-6);
}

}  // namespace ringlet
