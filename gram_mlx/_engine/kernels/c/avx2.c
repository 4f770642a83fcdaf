// AVX2, as on nearly every x86 processor since 2013.
#include "native.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define NAME avx2
#define TARGET __attribute__((target("avx2,fma")))
#define VECTOR_BYTES 32
#define VECTOR __m256i
#define MM(operation) _mm256_##operation
#define BYTES_AS_DOUBLES(from) \
    _mm256_cvtepi32_pd(_mm_cvtepi8_epi32(_mm256_castsi256_si128(repeated(from))))

static int runs_here(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

#include "x86.h"
#include "steps.h"
#endif
