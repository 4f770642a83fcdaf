// The tiles of AVX2 and AVX-512, which differ in the width of VECTOR, and in HAS_VNNI.
#include <string.h>

#define HAS_PROJECTION
#define MULTIPLY_ADD_double MM(fmadd_pd)
#define MULTIPLY_ADD_float MM(fmadd_ps)

// The registers hold the sums of this many rows, two vectors to a row.
enum { HELD_ROWS = VECTOR_BYTES / 8, HELD_COLUMNS = 2 * VECTOR_BYTES / 4 };
#define FOR_EACH_SUM(row, half) \
    _Pragma("GCC unroll 8") for (int row = 0; row < HELD_ROWS; row++) \
        _Pragma("GCC unroll 2") for (int half = 0; half < 2; half++)

TARGET static inline VECTOR repeated(const void *word) {
    int32_t value;
    memcpy(&value, word, sizeof value);
    return MM(set1_epi32)(value);
}

TARGET static inline VECTOR loaded(const void *from) {
    VECTOR vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

TARGET static inline void store(int32_t *to, VECTOR vector) { memcpy(to, &vector, sizeof vector); }

// `plus_pairs` is `sum` plus the products of the int16 pairs in each word. `plus_quads` is `sum`
// plus the products of STEP_QUADS quads of a band's row with those of a strip's rows.
#ifdef HAS_VNNI
enum { STEP_QUADS = 1 };

// In assembly, since GCC shuffles the sums among registers around the intrinsics.
TARGET static inline VECTOR plus_pairs(VECTOR sum, VECTOR left, VECTOR right) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
    return sum;
}

TARGET static inline VECTOR plus_quads(VECTOR sum, const int8_t *left, const int8_t *right) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(repeated(left)), "v"(loaded(right)));
    return sum;
}
#else
enum { STEP_QUADS = 2 };

TARGET static inline VECTOR plus_pairs(VECTOR sum, VECTOR left, VECTOR right) {
    // In assembly, since GCC shuffles the sums among registers around the intrinsic.
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(MM(madd_epi16)(left, right)));
    return sum;
}

// A product is at most 127 * 63, so four fit an int16: the results of two multiplications are
// added before they are widened.
TARGET static inline VECTOR plus_quads(VECTOR sum, const int8_t *left, const int8_t *right) {
    VECTOR fours =
        MM(add_epi16)(MM(maddubs_epi16)(repeated(left), loaded(right)),
                      MM(maddubs_epi16)(repeated(left + BAND * QUAD), loaded(right + QUAD_BYTES)));
    return plus_pairs(sum, fours, MM(set1_epi16)(1));
}
#endif

// Inlined, it would share the registers with its caller, and GCC would spill its operands.
TARGET __attribute__((noinline)) static void tile(const int8_t *left, const int8_t *right,
                                                  ptrdiff_t quads, const int8_t *ahead,
                                                  int32_t out[BAND][STRIP]) {
    for (int first = 0; first < STRIP; first += HELD_COLUMNS)
        for (int top = 0; top < BAND; top += HELD_ROWS) {
            VECTOR sums[HELD_ROWS][2];
            FOR_EACH_SUM(row, half) sums[row][half] = MM(set1_epi32)(0);
            for (ptrdiff_t quad = 0; quad < quads; quad += STEP_QUADS) {
                __builtin_prefetch(ahead + quad * (QUAD_BYTES / RUN_BANDS), 0, 2);
                FOR_EACH_SUM(row, half) {
                    const int8_t *a = left + (quad * BAND + top + row) * QUAD;
                    const int8_t *b = right + (quad * STRIP + first) * QUAD + half * VECTOR_BYTES;
                    sums[row][half] = plus_quads(sums[row][half], a, b);
                }
            }
            FOR_EACH_SUM(row, half)
                store(out[top + row] + first + half * HELD_COLUMNS / 2, sums[row][half]);
        }
}

// The same for int16: `left` is BAND plain rows of `pairs` pairs, and `right` is a strip.
TARGET __attribute__((noinline)) static void wide_tile(const int16_t *left, const int8_t *right,
                                                       ptrdiff_t pairs, int32_t out[BAND][STRIP]) {
    for (int first = 0; first < STRIP; first += HELD_COLUMNS)
        for (int top = 0; top < BAND; top += HELD_ROWS) {
            VECTOR sums[HELD_ROWS][2];
            FOR_EACH_SUM(row, half) sums[row][half] = MM(set1_epi32)(0);
#pragma GCC unroll 2
            for (ptrdiff_t pair = 0; pair < pairs; pair++)
                FOR_EACH_SUM(row, half) {
                    const int16_t *a = left + ((top + row) * pairs + pair) * 2;
                    const int8_t *b = right + (pair * STRIP + first) * QUAD + half * VECTOR_BYTES;
                    sums[row][half] = plus_pairs(sums[row][half], repeated(a), loaded(b));
                }
            FOR_EACH_SUM(row, half)
                store(out[top + row] + first + half * HELD_COLUMNS / 2, sums[row][half]);
        }
}
