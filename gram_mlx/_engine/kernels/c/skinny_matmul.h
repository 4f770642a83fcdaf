// A large matrix of ENTRY times a skinny one of REAL, in vectors of LANES values. solve.h includes
// this once for each REAL, and TYPED tells the two sets of names apart.

// The square of the matrix at `top` and `first`, with zeros past the edges.
TARGET static inline void TYPED(read_square)(Matrix matrix, ptrdiff_t top, ptrdiff_t first,
                                             REAL square[restrict SQUARE][SQUARE]) {
    ptrdiff_t height = least(SQUARE, matrix.rows - top);
    ptrdiff_t width = least(SQUARE, matrix.columns - first);
    if (height < SQUARE || width < SQUARE) memset(square, 0, SQUARE * sizeof *square);
    for (ptrdiff_t row = 0; row < height; row++) {
        const ENTRY *from = (ENTRY *)row_of(matrix, top + row) + first;
        for (ptrdiff_t i = 0; i < width; i++) square[row][i] = from[i];
    }
}

// Adds a square times the rows of `skinny` from `first` on to the rows of `out` from `top` on.
// The square's entry in row i and column j is square[i * down + j * across].
// Meanwhile the next square, at address `ahead` with rows `stride` apart, comes into the cache.
TARGET __attribute__((always_inline)) static inline void
TYPED(add_square)(const REAL *square, int down, int across, Matrix skinny, ptrdiff_t first,
                  Matrix out, ptrdiff_t top, uintptr_t ahead, uintptr_t stride) {
    typedef REAL Lanes __attribute__((vector_size(LANES * sizeof(REAL))));
    ptrdiff_t height = least(SQUARE, out.rows - top), depth = least(SQUARE, skinny.rows - first);
    for (ptrdiff_t column = 0; column < out.columns; column += 3 * LANES)
        for (ptrdiff_t i = 0; i < height; i += SKINNY_ROWS) {
            Lanes sums[SKINNY_ROWS * 3] = {0}, line;
            for (ptrdiff_t j = 0; j < depth; j++) {
                uintptr_t next = ahead + (uintptr_t)j * stride + (uintptr_t)i * 4;
                __builtin_prefetch((void *)next, 0, 2);
#pragma GCC unroll 24
                for (int k = 0; k < SKINNY_ROWS * 3; k++) {
                    memcpy(&line, (REAL *)row_of(skinny, first + j) + column + k % 3 * LANES,
                           sizeof line);
                    Lanes entry = square[(i + k / 3) * down + j * across] - (Lanes){0};
                    sums[k] = (Lanes)TYPED(MULTIPLY_ADD)(entry, line, sums[k]);
                }
            }
#pragma GCC unroll 24
            for (int k = 0; k < SKINNY_ROWS * 3; k++)
                if (i + k / 3 < height) {
                    REAL *to = (REAL *)row_of(out, top + i + k / 3) + column + k % 3 * LANES;
                    memcpy(&line, to, sizeof line);
                    line += sums[k];
                    memcpy(to, &line, sizeof line);
                }
        }
}

TARGET static void TYPED(add_skinny)(Matrix matrix, int transposed, Matrix skinny, Matrix out) {
    REAL square[SQUARE][SQUARE] __attribute__((aligned(64)));
    for (ptrdiff_t top = 0; top < matrix.rows; top += SQUARE)
        for (ptrdiff_t first = 0; first < matrix.columns; first += SQUARE) {
            TYPED(read_square)(matrix, top, first, square);
            uintptr_t ahead = (uintptr_t)row_of(matrix, top) + (uintptr_t)(first + SQUARE) * 4;
            uintptr_t stride = (uintptr_t)matrix.stride;
            if (transposed)
                TYPED(add_square)(*square, 1, SQUARE, skinny, top, out, first, ahead, stride);
            else
                TYPED(add_square)(*square, SQUARE, 1, skinny, first, out, top, ahead, stride);
        }
}

#undef ENTRY
#undef REAL
#undef LANES
#undef TYPED
