// From real rows to integer directions, with the bits of _engine/features/rounding.py.
#include <math.h>
#include <string.h>

// An IEEE half, by integer steps that vectorise on any processor.
TARGET static inline float from_half(uint16_t half) {
    uint32_t exponent = half >> 10 & 31, fraction = half & 1023;
    uint32_t power = exponent == 31 ? 255 : exponent + (exponent == 0) + 127 - 25;
    uint32_t bits = (uint32_t)(half >> 15) << 31 | power << 23;
    float scale;
    memcpy(&scale, &bits, sizeof scale);
    return scale * (float)(int32_t)(fraction | (uint32_t)(exponent != 0) << 10);
}

// To the nearest integer, ties to even: a double this large has no room for a fraction.
TARGET static inline double nearest(double value) { return (value + 0x1.8p52) - 0x1.8p52; }

TARGET static void round_rows(Matrix values, double levels, Matrix directions, double *lengths,
                              double *restrict grid) {
    ptrdiff_t width = values.columns;
    for (ptrdiff_t row = 0; row < values.rows; row++) {
        const void *from = row_of(values, row);
        if (values.item == 2)
            for (ptrdiff_t i = 0; i < width; i++) grid[i] = from_half(((const uint16_t *)from)[i]);
        else if (values.item == 4)
            for (ptrdiff_t i = 0; i < width; i++) grid[i] = ((const float *)from)[i];
        else
            memcpy(grid, from, (size_t)width * sizeof *grid);

        // Absolute IEEE values sort like their bit patterns, with infinity and NaN last.
        int64_t most = 0;
        for (ptrdiff_t i = 0; i < width; i++) {
            int64_t bits;
            memcpy(&bits, grid + i, sizeof bits);
            most = (bits & INT64_MAX) > most ? bits & INT64_MAX : most;
        }
        double largest;
        memcpy(&largest, &most, sizeof largest);
        if (!isfinite(largest)) {
            lengths[row] = NAN;
            continue;
        }

        double divisor = largest ? largest : 1;
        int64_t squares = 0;
        for (ptrdiff_t i = 0; i < width; i++) {
            grid[i] = nearest(grid[i] / divisor * 0x1p16);
            squares += (int64_t)(int32_t)grid[i] * (int32_t)grid[i];
        }
        double norm = sqrt((double)squares), scale = levels / (norm < 1 ? 1 : norm);
        int16_t *to = row_of(directions, row);
        for (ptrdiff_t i = 0; i < width; i++) to[i] = (int16_t)(int32_t)nearest(grid[i] * scale);
        lengths[row] = largest * norm / 0x1p16;
    }
}
