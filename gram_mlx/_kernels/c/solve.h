// The floating-point steps of the solve, which read a large matrix once. BLAS would first have it
// converted or copied. Unlike the other steps, these do not promise the same bits.
#include <string.h>

enum { SQUARE = 64, SKINNY_ROWS = VECTOR_BYTES == 32 ? 4 : 8 };

// The integer sums, for a residual in float64.
#define ENTRY int32_t
#define REAL double
#define LANES (VECTOR_BYTES / 8)
#define TYPED(name) name##_double
#include "skinny_matmul.h"

// The float32 factor. Three of AVX-512's vectors are wider than a skinny matrix, so AVX2 serves.
#if VECTOR_BYTES == 64
#define add_skinny_float avx2.add_skinny
#else
#define ENTRY float
#define REAL float
#define LANES (VECTOR_BYTES / 4)
#define TYPED(name) name##_float
#include "skinny_matmul.h"
#endif

TARGET static void add_skinny(Matrix matrix, int transposed, Matrix skinny, Matrix out) {
    (skinny.item == sizeof(float) ? add_skinny_float : add_skinny_double)(matrix, transposed, skinny, out);
}

// A matrix of ENTRY times one vector of REAL, at the speed of reading the matrix. The transposed
// product takes four rows a pass. The plain one keeps PARTS running sums, so that it vectorises.
enum { PARTS = 32 };
#define DEFINE_MATVEC(name, ENTRY, REAL)                                                         \
    TARGET static void name(Matrix matrix, int transposed, const REAL *restrict vector,          \
                            REAL *restrict out) {                                                \
        ptrdiff_t width = matrix.columns, row = 0;                                               \
        for (; transposed && row + 4 <= matrix.rows; row += 4) {                                 \
            const ENTRY *a = row_of(matrix, row), *b = row_of(matrix, row + 1);                  \
            const ENTRY *c = row_of(matrix, row + 2), *d = row_of(matrix, row + 3);              \
            const REAL *by = vector + row;                                                       \
            for (ptrdiff_t i = 0; i < width; i++)                                                \
                out[i] += (a[i] * by[0] + b[i] * by[1]) + (c[i] * by[2] + d[i] * by[3]);         \
        }                                                                                        \
        for (; row < matrix.rows; row++) {                                                       \
            const ENTRY *a = row_of(matrix, row);                                                \
            if (transposed) {                                                                    \
                for (ptrdiff_t i = 0; i < width; i++) out[i] += a[i] * vector[row];              \
                continue;                                                                        \
            }                                                                                    \
            REAL parts[PARTS] = {0}, sum = 0;                                                    \
            ptrdiff_t at = 0;                                                                    \
            for (; at + PARTS <= width; at += PARTS)                                             \
                _Pragma("GCC unroll 1") for (int i = 0; i < PARTS; i++)                          \
                    parts[i] += a[at + i] * vector[at + i];                                      \
            for (; at < width; at++) sum += a[at] * vector[at];                                  \
            for (int i = 0; i < PARTS; i++) sum += parts[i];                                     \
            out[row] += sum;                                                                     \
        }                                                                                        \
    }

DEFINE_MATVEC(matvec_of_features, int8_t, double)
DEFINE_MATVEC(matvec_of_sums, int32_t, double)
DEFINE_MATVEC(matvec_of_factor, float, float)

TARGET static void add_matvec(Matrix matrix, int transposed, Matrix vector, Matrix out) {
    if (out.item == sizeof(float))
        matvec_of_factor(matrix, transposed, row_of(vector, 0), row_of(out, 0));
    else if (matrix.item == sizeof(int32_t))
        matvec_of_sums(matrix, transposed, row_of(vector, 0), row_of(out, 0));
    else
        matvec_of_features(matrix, transposed, row_of(vector, 0), row_of(out, 0));
}

TARGET static void centre(Matrix sums, double scale, const double *left, const double *right,
                          Matrix out) {
    double square[SQUARE][SQUARE];
    for (ptrdiff_t top = 0; top < sums.rows; top += SQUARE)
        for (ptrdiff_t first = 0; first < sums.columns; first += SQUARE) {
            read_square_double(sums, top, first, square);
            for (ptrdiff_t j = 0; j < least(SQUARE, sums.columns - first); j++) {
                float *restrict to = (float *)row_of(out, first + j) + top;
                for (ptrdiff_t i = 0, height = least(SQUARE, sums.rows - top); i < height; i++)
                    to[i] = (float)(square[i][j] * scale - left[top + i] * right[first + j]);
            }
        }
}
