// AVX-512 with dot products, as on Cascade Lake, Zen 4 and later.
#include "native.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define NAME avx512vnni
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")))
#define VECTOR_BYTES 64
#define VECTOR __m512i
#define MM(operation) _mm512_##operation
#define BYTES_AS_DOUBLES(from) _mm512_cvtepi32_pd(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)))
#define HAS_VNNI

static int runs_here(void) { return avx512.runs_here() && __builtin_cpu_supports("avx512vnni"); }

#include "x86.h"
#include "steps.h"
#endif
