// What the extension computes, as one table of functions for each instruction set.
// Nothing here knows of Python, threads or errors: module.c checks the arguments.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    // A packed matrix is [strip][quad][STRIP][QUAD] int8: strips of 32 rows, in which four
    // neighbouring values of a row lie together. Zeros pad it to whole strips and pairs of quads.
    STRIP = 32,
    QUAD = 4,
    QUAD_BYTES = STRIP * QUAD,
    // The left side of a product is copied to bands, which are strips of fewer rows. OFFSET is
    // added on the way to make its values unsigned, since x86 multiplies unsigned bytes by signed.
    BAND = 8,
    OFFSET = 64,
    // This many bands, of this many quads, are copied at a time. They stay in the L2 cache.
    RUN_BANDS = 16,
    RUN_QUADS = 512,
    SCRATCH_BYTES = RUN_BANDS * RUN_QUADS * BAND * QUAD,
    TABLE_BITS = 12,
    // The rows of a skinny matrix have a multiple of this many bytes: the widest vector.
    SKINNY_BYTES = 64,
    // The length of the Mersenne Twister's state.
    TWISTER_WORDS = 624,
};

// Values of `item` bytes each. Those of a row are adjacent, and rows are `stride` bytes apart.
typedef struct {
    char *data;
    ptrdiff_t rows, columns, stride, item;
} Matrix;

// The angle is the projection times the row's step, plus the feature's phase.
typedef struct {
    const uint32_t *steps, *phases;
    const int8_t *table;
} Angles;

static inline void *row_of(Matrix matrix, ptrdiff_t row) {
    return matrix.data + row * matrix.stride;
}

static inline ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

// As many as `most` rows, from `top` on.
static inline Matrix rows_from(Matrix matrix, ptrdiff_t top, ptrdiff_t most) {
    matrix.data = row_of(matrix, top);
    matrix.rows = least(most, matrix.rows - top);
    return matrix;
}

static inline ptrdiff_t strips_for(ptrdiff_t rows) { return (rows + STRIP - 1) / STRIP; }

static inline ptrdiff_t quads_for(ptrdiff_t columns) {
    return (columns + 2 * QUAD - 1) / (2 * QUAD) * 2;
}

// The docstrings in module.c say what each function does.
typedef struct {
    const char *name;
    int (*runs_here)(void);
    void (*pack)(Matrix values, Matrix packed, int32_t *sums);
    void (*multiply)(Matrix left, Matrix right, const int32_t *sums, Matrix out, int sign,
                     ptrdiff_t diagonal, int8_t *scratch);
    void (*look_up)(Matrix dots, Angles angles, Matrix out);
    void (*project)(Matrix weights, Matrix directions, Angles angles, Matrix out, int16_t *scratch);
    void (*add_scores)(Matrix readout, Matrix features, Matrix out, void *scratch);
    void (*round_rows)(Matrix values, double levels, Matrix directions, double *lengths,
                       double *scratch);
    void (*hash_rows)(Matrix directions, const uint32_t *steps, uint64_t *hashes);
    void (*centre)(Matrix sums, double scale, const double *left, const double *right, Matrix out);
    void (*add_skinny)(Matrix matrix, int transposed, Matrix skinny, Matrix out);
    void (*add_matvec)(Matrix matrix, int transposed, Matrix vector, Matrix out);
    int (*draw_weights)(uint32_t *key, double sigma, ptrdiff_t count, int8_t *out);
    void (*transpose)(Matrix values, Matrix out);
} InstructionSet;

extern const InstructionSet avx512vnni, avx512, avx2, neon, plain;

// Fastest first.
static const InstructionSet *const INSTRUCTION_SETS[] = {
#if defined(__x86_64__)
    &avx512vnni,
    &avx512,
    &avx2,
#elif defined(__aarch64__)
    &neon,
#endif
    &plain,
    NULL,
};
