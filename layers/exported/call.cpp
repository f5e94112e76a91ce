#include <ringlet/layers/exported/call.hpp>

#include <ringlet/core/error.hpp>
#include <ringlet/core/printable.hpp>

namespace ringlet::exported {
namespace {

constexpr size_t kMostArguments = 64;

template <class T>
const T& require(const Value& value, Call::Name name, const char* kind) {
  if (value.as<T>() == nullptr) fail("its argument '{}' is not {}", name, kind);
  return *value.as<T>();
}

int64_t integer_of(const Value& value, Call::Name name) {
  const int64_t number = require<int64_t>(value, name, "a whole number");
  constexpr int64_t kLargest = std::numeric_limits<int>::max();
  if (number < -kLargest || number > kLargest) fail("its argument '{}' is out of range: {}", name, number);
  return number;
}

double real_of(const Value& value, Call::Name name) {
  const auto* whole = value.as<int64_t>();
  return whole != nullptr ? static_cast<double>(*whole) : require<double>(value, name, "a number");
}

}  // namespace

const Value* Call::resolved(const Value* value) const {
  const Slot* slot = value->as<Slot>();
  return slot != nullptr ? &slots_[static_cast<size_t>(*slot)] : value;
}

const Value& Call::value(Name name) const {
  for (size_t index = 0; index < std::min(node_.arguments.size(), kMostArguments); ++index) {
    if (node_.arguments[index].first == name) read_ |= uint64_t{1} << index;
  }
  return *resolved(&node_.argument(name));
}

template <class Read>
auto Call::each_of(Name name, const Read& read) const {
  const Value& given = value(name);
  std::vector<decltype(read(given, name))> all;
  if (const auto* list = given.as<Value::List>()) {
    for (const Value& item : *list) all.push_back(read(*resolved(&item), name));
  } else if (!given.is_none()) {
    all.push_back(read(given, name));
  }
  return all;
}

Tensor Call::self() const { return self_.defined() ? self_ : tensor(has("input") ? "input" : "self"); }

Tensor Call::tensor(Name name) const { return require<Tensor>(value(name), name, "a tensor"); }

std::vector<Tensor> Call::tensors(Name name) const {
  return each_of(name, [](const Value& item, Name list) {
    return item.is_none() ? Tensor() : require<Tensor>(item, list, "a list of tensors");
  });
}

Operand Call::operand(Name name) const {
  const Value& given = value(name);
  if (const auto* tensor = given.as<Tensor>()) return *tensor;
  return given.as<int64_t>() != nullptr ? Operand(*given.as<int64_t>()) : Operand(real_of(given, name));
}

int64_t Call::integer(Name name, std::optional<int64_t> usual) const {
  return usual && !has(name) ? *usual : integer_of(value(name), name);
}

int64_t Call::bound(Name name, int64_t usual) const {
  return has(name) ? require<int64_t>(value(name), name, "a whole number") : usual;
}

double Call::real(Name name, std::optional<double> usual) const {
  return usual && !has(name) ? *usual : real_of(value(name), name);
}

std::string Call::text(Name name, const std::string& usual) const {
  return has(name) ? require<std::string>(value(name), name, "text") : usual;
}

std::vector<int64_t> Call::integers(Name name) const { return each_of(name, integer_of); }

std::vector<double> Call::reals(Name name) const { return each_of(name, real_of); }

Pair Call::pair(Name name, Pair usual, std::optional<int> across_rows) const {
  const std::vector<int64_t> given = integers(name);
  if (given.size() > 2) fail("its argument '{}' has {} numbers", name, given.size());
  const Pair both =
      given.empty() ? usual : Pair(static_cast<int>(given.front()), static_cast<int>(given.back()));
  return {across_rows.value_or(both.height), both.width};
}

void Call::require_all_read() const {
  for (size_t index = 0; index < node_.arguments.size(); ++index) {
    const auto& [name, given] = node_.arguments[index];
    if (given.is_none() || (index < kMostArguments && (read_ >> index & 1) != 0)) continue;
    fail("its argument {} is not supported", shown(name));
  }
}

}  // namespace ringlet::exported
