// Finds the instruction sets that were compiled and that this processor runs, and lets the user choose.
#include <hwy/detect_targets.h>

#include <ringlet/core/error.hpp>
#include <ringlet/cpu/backend.hpp>
#include <ringlet/cpu/context.hpp>
#include <ringlet/cpu/dispatch.hpp>

namespace ringlet::cpu {
namespace {

struct InstructionSet {
  const char* name;
  Version version;
};

const std::vector<InstructionSet>& runnable() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found;
#ifdef __x86_64__
    __builtin_cpu_init();
    const bool has_avx2 =
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
    const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512vl") &&
                            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
    if (has_avx512 && (HWY_TARGETS & HWY_AVX3) != 0) found.push_back({"avx512", Version::avx512});
    if (has_avx2 && (HWY_TARGETS & HWY_AVX2) != 0) found.push_back({"avx2", Version::avx2});
#endif
    // A build for a particular processor, as with -march=native, has no portable kernels. Highway gives
    // better targets lower numbers.
    if (found.empty() || HWY_STATIC_TARGET > HWY_AVX2) found.push_back({"portable", Version::portable});
    return found;
  }();
  return sets;
}

size_t chosen = 0;

}  // namespace

#ifdef __x86_64__
bool rounds_to_bf16_itself = (__builtin_cpu_init(), __builtin_cpu_supports("avx512bf16") != 0);
#else
bool rounds_to_bf16_itself = false;
#endif

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : runnable()) names.emplace_back(set.name);
  return names;
}

Version version_in_use() { return runnable()[chosen].version; }

std::string instruction_set() { return runnable()[chosen].name; }

void use_instruction_set(const std::string& name) {
  std::string choices;
  for (size_t i = 0; i < runnable().size(); ++i) {
    if (name == runnable()[i].name) {
      chosen = i;
      return;
    }
    choices += fmt::format("{}{}", i == 0 ? "" : ", ", runnable()[i].name);
  }
  fail<InputError>("this processor does not run the instruction set '{}'; it runs {}", name, choices);
}

}  // namespace ringlet::cpu
