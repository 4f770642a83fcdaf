// The floating-point steps of the solve, which read a large matrix once. BLAS would first have it
// converted or copied. Unlike the other steps, these do not promise the same bits.
#include <string.h>

enum { SQUARE = 64, SKINNY_ROWS = VECTOR_BYTES == 32 ? 4 : 8, CACHED_BYTES = 200000 };

// The integer sums or features, for a residual or the weights in float64.
#define ENTRY int32_t
#define REAL double
#define TYPED(name) name##_double
#include "skinny_matmul.h"

// The float32 factor.
#define ENTRY float
#define REAL float
#define TYPED(name) name##_float
#include "skinny_matmul.h"

TARGET static void add_skinny(Matrix matrix, int transposed, Matrix skinny, Matrix out) {
    (skinny.item == sizeof(float) ? add_skinny_float : add_skinny_double)(matrix, transposed,
                                                                          skinny, out);
}

#ifdef BYTES_AS_DOUBLES  // GCC would convert them one by one.
#define WIDENED BYTES_AS_DOUBLES
#endif
#define MATVEC matvec_of_features
#define ENTRY int8_t
#define REAL double
#define TYPED(name) name##_double
#include "matvec.h"

#define MATVEC matvec_of_sums
#define ENTRY int32_t
#define REAL double
#define TYPED(name) name##_double
#include "matvec.h"

#define MATVEC matvec_of_weights
#define ENTRY double
#define REAL double
#define TYPED(name) name##_double
#include "matvec.h"

#define MATVEC matvec_of_factor
#define ENTRY float
#define REAL float
#define TYPED(name) name##_float
#include "matvec.h"

TARGET static void add_matvec(Matrix matrix, int transposed, Matrix vector, Matrix out) {
    if (out.item == sizeof(float))
        matvec_of_factor(matrix, transposed, row_of(vector, 0), row_of(out, 0));
    else if (matrix.item == sizeof(double))
        matvec_of_weights(matrix, transposed, row_of(vector, 0), row_of(out, 0));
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
