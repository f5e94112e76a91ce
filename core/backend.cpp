#include <ringlet/core/backend.hpp>

#include <utility>

#include <ringlet/core/error.hpp>
#include <ringlet/core/ops.hpp>

namespace ringlet {
namespace {

Backend* current = nullptr;

}  // namespace

Backend& backend() {
  if (current == nullptr) fail("there is no device yet: make tensors and models inside ringlet::launch");
  return *current;
}

BackendScope::BackendScope(Backend& chosen) : previous_(std::exchange(current, &chosen)) {}

BackendScope::~BackendScope() {
  set_row_keys({});  // the one tensor that the engine keeps for itself
  current = previous_;
}

}  // namespace ringlet
