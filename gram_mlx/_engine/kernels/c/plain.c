// Plain C, for any processor. Its product is slower than BLAS, and only shows what a tile is.
#include "native.h"

#define NAME plain
#define TARGET
#define VECTOR_BYTES 16
#define MULTIPLY_ADD_double(a, b, sum) ((a) * (b) + (sum))
#define MULTIPLY_ADD_float MULTIPLY_ADD_double

static int runs_here(void) { return 1; }

// The products of each row of a band with each row of a strip, over an even number of quads.
// A faster tile also prefetches its share of the next strip, which starts at `ahead`.
static inline void tile(const int8_t *left, const int8_t *right, ptrdiff_t quads,
                        const int8_t *ahead, int32_t out[BAND][STRIP]) {
    (void)ahead;
    for (int row = 0; row < BAND; row++)
        for (int column = 0; column < STRIP; column++) {
            int32_t sum = 0;
            for (ptrdiff_t quad = 0; quad < quads; quad++)
                for (int i = 0; i < QUAD; i++)
                    sum += left[(quad * BAND + row) * QUAD + i] *
                           right[(quad * STRIP + column) * QUAD + i];
            out[row][column] = sum;
        }
}

#include "steps.h"
