// Chooses among the copies of a function that Highway has compiled, one for each instruction set.
//
// Highway's own dispatch needs its shared library, which times the clock for 5 ms whenever a process starts.
#pragma once

#include <cstdint>
#include <type_traits>

namespace ringlet::cpu {

enum class Version : uint8_t { portable, avx2, avx512 };

Version version_in_use();

// A copy that was not compiled is null, and is never the one in use.
template <class Function>
Function choose_among(Function portable, std::type_identity_t<Function> avx2,
                      std::type_identity_t<Function> avx512) {
  const Version version = version_in_use();
  return version == Version::avx512 ? avx512 : version == Version::avx2 ? avx2 : portable;
}

// A pointer to the function ringlet::cpu::HWY_NAMESPACE::name of the instruction set in use.
#define RINGLET_DISPATCH(name) \
  choose_among(&HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name))

}  // namespace ringlet::cpu
