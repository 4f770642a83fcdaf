// NEON with dot products: Apple's chips, and most other Arm cores since ARMv8.2.
// With its OFFSET the left side is still at most 127, so it can be read as signed bytes.
#include "native.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define NAME neon
#define VECTOR_BYTES 16
#define MULTIPLY_ADD_double(a, b, s) vfmaq_f64((float64x2_t)(s), (float64x2_t)(a), (float64x2_t)(b))
#define MULTIPLY_ADD_float(a, b, s) vfmaq_f32((float32x4_t)(s), (float32x4_t)(a), (float32x4_t)(b))

#if defined(__ARM_FEATURE_DOTPROD)  // As on every Mac.
#define TARGET
#elif defined(__clang__)
#define TARGET __attribute__((target("dotprod")))
#else
#define TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif

#if defined(__linux__)
#include <sys/auxv.h>
static int runs_here(void) { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#elif defined(__ARM_FEATURE_DOTPROD)
static int runs_here(void) { return 1; }
#else
static int runs_here(void) { return 0; }
#endif

// Adds to each of four sums its quad of `columns` times quad number `row` of `rows`.
// Before version 16, clang has the intrinsic only if the whole file is built for it.
#define ADD_DOTS(sums, columns, rows, row) \
    __asm__("sdot %0.4s, %1.16b, %2.4b[" #row "]" : "+w"(sums) : "w"(columns), "w"(rows))

TARGET static inline void tile(const int8_t *left, const int8_t *right, ptrdiff_t quads,
                               const int8_t *ahead, int32_t out[BAND][STRIP]) {
    for (int quarter = 0; quarter < 4; quarter++) {
        int top = quarter % 2 * 4, start = quarter / 2 * 16;
        int32x4_t sums[4][4] = {0};
        for (ptrdiff_t quad = 0; quad < quads; quad++) {
            __builtin_prefetch(ahead + quad * (QUAD_BYTES / RUN_BANDS), 0, 2);
            int8x16_t rows = vld1q_s8(left + (quad * BAND + top) * QUAD);
#pragma GCC unroll 4
            for (int part = 0; part < 4; part++) {
                int8x16_t columns = vld1q_s8(right + (quad * STRIP + start + 4 * part) * QUAD);
                ADD_DOTS(sums[0][part], columns, rows, 0);
                ADD_DOTS(sums[1][part], columns, rows, 1);
                ADD_DOTS(sums[2][part], columns, rows, 2);
                ADD_DOTS(sums[3][part], columns, rows, 3);
            }
        }
#pragma GCC unroll 16
        for (int i = 0; i < 16; i++)
            vst1q_s32(out[top + i / 4] + start + i % 4 * 4, sums[i / 4][i % 4]);
    }
}

#include "steps.h"
#endif
