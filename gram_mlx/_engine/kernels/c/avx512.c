// AVX-512 without dot products, as on Skylake servers.
#include "native.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define NAME avx512
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#define VECTOR_BYTES 64
#define VECTOR __m512i
#define MM(operation) _mm512_##operation
#define BYTES_AS_DOUBLES(from) _mm512_cvtepi32_pd(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)))

static int runs_here(void) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && avx2.runs_here();
}

#include "x86.h"
#include "steps.h"
#endif
