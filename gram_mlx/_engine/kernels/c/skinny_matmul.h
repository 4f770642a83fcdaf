// A large matrix of ENTRY or int8 times a skinny one of REAL, in vectors of LANES values. solve.h
// includes this once for each REAL, and TYPED tells the two sets of names apart.
#define LANES (VECTOR_BYTES / (int)sizeof(REAL))

// The square of the matrix at `top` and `first`, with zeros past the edges.
TARGET static inline void TYPED(read_square)(Matrix matrix, ptrdiff_t top, ptrdiff_t first,
                                             REAL square[restrict SQUARE][SQUARE]) {
    ptrdiff_t height = least(SQUARE, matrix.rows - top);
    ptrdiff_t width = least(SQUARE, matrix.columns - first);
    if (height < SQUARE || width < SQUARE) memset(square, 0, SQUARE * sizeof *square);
    for (ptrdiff_t row = 0; row < height; row++) {
        const void *from = (char *)row_of(matrix, top + row) + first * matrix.item;
        if (matrix.item == 1)
            for (ptrdiff_t i = 0; i < width; i++) square[row][i] = ((const int8_t *)from)[i];
        else
            for (ptrdiff_t i = 0; i < width; i++) square[row][i] = ((const ENTRY *)from)[i];
    }
}

// Adds a square times the first `vectors` vectors of each row of `skinny` to those of `out`.
// The square's entry in row i and column j is square[i * down + j * across].
// Meanwhile the square at the start of `ahead` comes into the cache.
TARGET __attribute__((always_inline)) static inline void
TYPED(add_vectors)(const REAL *square, int down, int across, Matrix skinny, Matrix out,
                   int vectors, Matrix ahead) {
    typedef REAL Lanes __attribute__((vector_size(VECTOR_BYTES)));
    for (ptrdiff_t i = 0; i < out.rows; i += SKINNY_ROWS) {
        Lanes sums[SKINNY_ROWS * 3] = {0}, line;
        for (ptrdiff_t j = 0; j < skinny.rows; j++) {
            uintptr_t next = (uintptr_t)ahead.data + (uintptr_t)(j * ahead.stride + i * ahead.item);
            __builtin_prefetch((void *)next, 0, 2);
#pragma GCC unroll 24
            for (int k = 0; k < SKINNY_ROWS * vectors; k++) {
                memcpy(&line, (REAL *)row_of(skinny, j) + k % vectors * LANES, sizeof line);
                Lanes entry = square[(i + k / vectors) * down + j * across] - (Lanes){0};
                sums[k] = (Lanes)TYPED(MULTIPLY_ADD)(entry, line, sums[k]);
            }
        }
#pragma GCC unroll 24
        for (int k = 0; k < SKINNY_ROWS * vectors; k++)
            if (i + k / vectors < out.rows) {
                REAL *to = (REAL *)row_of(out, i + k / vectors) + k % vectors * LANES;
                memcpy(&line, to, sizeof line);
                line += sums[k];
                memcpy(to, &line, sizeof line);
            }
    }
}

// The same for whole rows. The registers hold the sums of three vectors.
TARGET __attribute__((always_inline)) static inline void
TYPED(add_square)(const REAL *square, int down, int across, Matrix skinny, Matrix out,
                  Matrix ahead) {
    for (ptrdiff_t left = out.columns / LANES, taken; left; left -= taken) {
        taken = left == 4 ? 2 : least(left, 3);  // One alone would keep the processor waiting.
        if (taken == 3)
            TYPED(add_vectors)(square, down, across, skinny, out, 3, ahead);
        else if (taken == 2)
            TYPED(add_vectors)(square, down, across, skinny, out, 2, ahead);
        else
            TYPED(add_vectors)(square, down, across, skinny, out, 1, ahead);
        skinny.data += taken * VECTOR_BYTES;
        out.data += taken * VECTOR_BYTES;
    }
}

TARGET static void TYPED(add_skinny)(Matrix matrix, int transposed, Matrix skinny, Matrix out) {
    REAL square[SQUARE][SQUARE] __attribute__((aligned(64)));
    // The rows of `skinny` or `out` that go with a run of the matrix's columns stay in the cache.
    ptrdiff_t run = SQUARE * (1 + CACHED_BYTES / (SQUARE * (1 + out.columns * out.item)));
    for (ptrdiff_t start = 0; start < matrix.columns; start += run)
        for (ptrdiff_t top = 0; top < matrix.rows; top += SQUARE) {
            ptrdiff_t stop = least(start + run, matrix.columns);
            for (ptrdiff_t first = start; first < stop; first += SQUARE) {
                TYPED(read_square)(matrix, top, first, square);
                int goes_on = first + SQUARE < stop;
                ptrdiff_t next_top = goes_on ? top : least(top + SQUARE, matrix.rows - 1);
                Matrix ahead = rows_from(matrix, next_top, SQUARE);
                ahead.data += (goes_on ? first + SQUARE : start) * matrix.item;
                if (transposed)
                    TYPED(add_square)(*square, 1, SQUARE, rows_from(skinny, top, SQUARE),
                                      rows_from(out, first, SQUARE), ahead);
                else
                    TYPED(add_square)(*square, SQUARE, 1, rows_from(skinny, first, SQUARE),
                                      rows_from(out, top, SQUARE), ahead);
            }
        }
}

#undef ENTRY
#undef REAL
#undef LANES
#undef TYPED
