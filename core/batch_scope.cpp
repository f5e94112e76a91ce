#include <ringlet/core/batch_scope.hpp>

#include <utility>

#include <ringlet/core/error.hpp>

namespace ringlet {
namespace {

BatchScope* newest = nullptr;

}  // namespace

BatchScope::BatchScope(Share share, Tensor keys) : share_(share), keys_(std::move(keys)), older_(newest) {
  if (keys_.defined() && keys_.dtype() != DType::i32) {
    fail("BatchScope: keys are i32, not {}", name_of(keys_.dtype()));
  }
  newest = this;
}

// Two Loaders may end their scopes in any order.
BatchScope::~BatchScope() {
  BatchScope** link = &newest;
  while (*link != this) link = &(*link)->older_;
  *link = older_;
}

Share BatchScope::share() {
  for (const BatchScope* scope = newest; scope != nullptr; scope = scope->older_) {
    if (scope->share_.known()) return scope->share_;
  }
  return {};
}

BatchScope::Draw BatchScope::draw() {
  for (BatchScope* scope = newest; scope != nullptr; scope = scope->older_) {
    if (scope->keys_.defined()) return {scope->keys_, scope->draws_++};
  }
  return {};
}

BatchScope::Draw BatchScope::next_draw() {
  for (const BatchScope* scope = newest; scope != nullptr; scope = scope->older_) {
    if (scope->keys_.defined()) return {scope->keys_, scope->draws_};
  }
  return {};
}

}  // namespace ringlet
