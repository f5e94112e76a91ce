// The one place that starts OpenMP threads.
#include <ringlet/cpu/context.hpp>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace ringlet::cpu {
namespace {

// Flushes denormals on this thread for the length of the call. Arm computes with them at full speed.
void run_part(void (*call)(const void*, int), const void* body, int part) {
#ifdef __SSE2__
  constexpr unsigned kFlushResultsAndOperands = 0x8040;
  const unsigned before = _mm_getcsr();
  _mm_setcsr(before | kFlushResultsAndOperands);
  call(body, part);
  _mm_setcsr(before);
#else
  call(body, part);
#endif
}

}  // namespace

void run_parts(int parts, void (*call)(const void* body, int part), const void* body) {
  if (parts == 1) return run_part(call, body, 0);
#pragma omp parallel for num_threads(parts) schedule(static, 1)
  for (int part = 0; part < parts; ++part) run_part(call, body, part);
}

}  // namespace ringlet::cpu
