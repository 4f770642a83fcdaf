// A matrix of ENTRY times one vector of REAL, at the speed of reading the matrix. solve.h includes
// this once for each ENTRY, with the function's name in MATVEC.

TARGET static void MATVEC(Matrix matrix, int transposed, const REAL *restrict vector,
                          REAL *restrict out) {
    enum { LANES = VECTOR_BYTES / sizeof(REAL), ROWS = 4 };
    typedef REAL Lanes __attribute__((vector_size(VECTOR_BYTES)));
    ptrdiff_t whole = matrix.columns / LANES * LANES, apart = matrix.rows / ROWS;
    // Rows that are far apart are read together, since memory serves several streams best.
    for (ptrdiff_t row = 0; row < apart; row++) {
        Lanes held[ROWS] = {0}, line, entries = {0};
        for (int k = 0; transposed && k < ROWS; k++) held[k] += vector[row + k * apart];
        for (ptrdiff_t at = 0; at < whole; at += LANES) {
            memcpy(&line, (transposed ? out : vector) + at, sizeof line);
#pragma GCC unroll 4
            for (int k = 0; k < ROWS; k++) {
                const ENTRY *from = (ENTRY *)row_of(matrix, row + k * apart) + at;
#ifdef WIDENED
                entries = WIDENED(from);
#else
#pragma GCC unroll 16
                for (int lane = 0; lane < LANES; lane++) entries[lane] = from[lane];
#endif
                if (transposed)
                    line = (Lanes)TYPED(MULTIPLY_ADD)(entries, held[k], line);
                else
                    held[k] = (Lanes)TYPED(MULTIPLY_ADD)(entries, line, held[k]);
            }
            if (transposed) memcpy(out + at, &line, sizeof line);
        }
        for (int k = 0; !transposed && k < ROWS; k++)
            for (int lane = 0; lane < LANES; lane++) out[row + k * apart] += held[k][lane];
    }
    // What is left over: the last few columns, and the last few rows.
    for (ptrdiff_t row = 0; row < matrix.rows; row++) {
        const ENTRY *entries = row_of(matrix, row);
        for (ptrdiff_t at = row < ROWS * apart ? whole : 0; at < matrix.columns; at++)
            out[transposed ? at : row] += entries[at] * vector[transposed ? row : at];
    }
}

#undef MATVEC
#undef ENTRY
#undef REAL
#undef TYPED
#undef WIDENED
