// Exact products A B' of matrices whose values are within plus or minus 63.
#include <string.h>

// Packs as many as STRIP rows, a few quads at a time so that what is written stays in the cache.
TARGET static inline void pack_strip(Matrix values, int8_t *strip, ptrdiff_t quads) {
    for (ptrdiff_t first = 0; first < quads; first += 64) {
        ptrdiff_t stop = least(first + 64, quads), whole = least(stop, values.columns / QUAD);
        if (values.rows < STRIP || whole < stop)
            memset(strip + first * QUAD_BYTES, 0, (size_t)(stop - first) * QUAD_BYTES);
        for (ptrdiff_t row = 0; row < values.rows; row++) {
            const int8_t *from = row_of(values, row);
            int8_t *to = strip + row * QUAD;
#pragma GCC unroll 4
            for (ptrdiff_t quad = first; quad < whole; quad++)
                memcpy(to + quad * QUAD_BYTES, from + quad * QUAD, QUAD);
            for (ptrdiff_t i = whole * QUAD; i < least(stop * QUAD, values.columns); i++)
                to[whole * QUAD_BYTES + i % QUAD] = from[i];
        }
    }
}

TARGET static void pack(Matrix values, Matrix packed, int32_t *sums) {
    for (ptrdiff_t top = 0; top < values.rows; top += STRIP) {
        Matrix rows = rows_from(values, top, STRIP);
        for (ptrdiff_t row = 0; row < rows.rows; row++) {
            const int8_t *from = row_of(rows, row);
            uint32_t sum = 0;
            for (ptrdiff_t i = 0; i < rows.columns; i++) sum += (uint32_t)from[i];
            sums[top + row] = (int32_t)sum;
        }
        pack_strip(rows, row_of(packed, top / STRIP), packed.columns / QUAD_BYTES);
    }
}

// Squares of 8 by 8 bytes are transposed in eight little-endian words, by swapping the quarters
// off the diagonal: first those of 4 by 4 bytes, then of 2 by 2, then single bytes.
TARGET static void transpose(Matrix values, Matrix out) {
    static const uint64_t LOW[] = {0, 0x00ff00ff00ff00ff, 0x0000ffff0000ffff, 0, 0xffffffff};
    ptrdiff_t rows = values.rows / 8 * 8, columns = values.columns / 8 * 8;
    for (ptrdiff_t block = 0; block < rows; block += 64)
        for (ptrdiff_t first = 0; first < columns; first += 8)
            for (ptrdiff_t top = block; top < least(block + 64, rows); top += 8) {
                uint64_t words[8];
#pragma GCC unroll 8
                for (int i = 0; i < 8; i++)
                    memcpy(words + i, (char *)row_of(values, top + i) + first, 8);
#pragma GCC unroll 12
                for (int swap = 0; swap < 12; swap++) {
                    int side = 4 >> swap / 4, i = swap % 4 / side * 2 * side + swap % side;
                    uint64_t differ = (words[i] >> 8 * side ^ words[i + side]) & LOW[side];
                    words[i] ^= differ << 8 * side;
                    words[i + side] ^= differ;
                }
#pragma GCC unroll 8
                for (int i = 0; i < 8; i++)
                    memcpy((char *)row_of(out, first + i) + top, words + i, 8);
            }
    for (ptrdiff_t row = 0; row < values.rows; row++)
        for (ptrdiff_t column = row < rows ? columns : 0; column < values.columns; column++)
            ((char *)row_of(out, column))[row] = ((char *)row_of(values, row))[column];
}

TARGET static inline void offset_band(const int8_t *restrict strip, ptrdiff_t quads,
                                      int8_t *restrict band) {
    for (ptrdiff_t quad = 0; quad < quads; quad++, strip += QUAD_BYTES, band += BAND * QUAD)
#pragma GCC unroll 1  // Unrolled, it would no longer be one vector addition.
        for (int i = 0; i < BAND * QUAD; i++) band[i] = (int8_t)(strip[i] + OFFSET);
}

// The arithmetic is modulo 2**32, so only the last result has to fit an int32.
TARGET static inline void add_line(uint32_t *restrict to, const int32_t *products,
                                   const uint32_t *excess, int sign, ptrdiff_t width) {
    for (ptrdiff_t i = 0; i < width; i++)
        to[i] += (uint32_t)sign * ((uint32_t)products[i] - excess[i]);
}

// Adds to the tile of `out` whose corner is at `top` and `first`.
TARGET static inline void add_tile(const int8_t *band, const int8_t *strip, ptrdiff_t quads,
                                   const int8_t *ahead, const uint32_t *excess, int sign,
                                   Matrix out, ptrdiff_t top, ptrdiff_t first) {
    ptrdiff_t height = least(BAND, out.rows - top), width = least(STRIP, out.columns - first);
    for (ptrdiff_t row = 0; row < height; row++) {
        const uint32_t *line = (uint32_t *)row_of(out, top + row) + first;
        __builtin_prefetch(line, 0, 2);
        __builtin_prefetch(line + width / 2, 0, 2);
        __builtin_prefetch(line + width - 1, 0, 2);
    }
    int32_t products[BAND][STRIP];
    tile(band, strip, quads, ahead, products);
    for (ptrdiff_t row = 0; row < height; row++) {
        uint32_t *line = (uint32_t *)row_of(out, top + row) + first;
        if (width == STRIP)  // Of known length, the loop becomes a few vector additions.
            add_line(line, products[row], excess, sign, STRIP);
        else
            add_line(line, products[row], excess, sign, width);
    }
}

TARGET static void multiply(Matrix left, Matrix right, const int32_t *sums, Matrix out, int sign,
                            ptrdiff_t diagonal, int8_t *scratch) {
    for (ptrdiff_t top = 0; top < out.rows; top += RUN_BANDS * BAND)
        for (ptrdiff_t at = 0; at < left.columns; at += RUN_QUADS * QUAD_BYTES) {
            ptrdiff_t bands = least(RUN_BANDS, (out.rows - top + BAND - 1) / BAND);
            ptrdiff_t quads = least(RUN_QUADS, (left.columns - at) / QUAD_BYTES);
            ptrdiff_t band_bytes = quads * BAND * QUAD;
            for (ptrdiff_t i = 0, row = top; i < bands; i++, row += BAND) {
                const int8_t *strip = (int8_t *)row_of(left, row / STRIP) + at;
                offset_band(strip + row % STRIP * QUAD, quads, scratch + i * band_bytes);
            }

            for (ptrdiff_t j = 0, first = 0; j < right.rows; j++, first += STRIP) {
                const int8_t *strip = (int8_t *)row_of(right, j) + at;
                const int8_t *next = (int8_t *)row_of(right, least(j + 1, right.rows - 1)) + at;
                // The left side's OFFSET adds OFFSET times a right row's sum: subtract that once.
                uint32_t excess[STRIP] = {0};
                for (ptrdiff_t i = 0; at == 0 && i < least(STRIP, out.columns - first); i++)
                    excess[i] = OFFSET * (uint32_t)sums[first + i];

                for (ptrdiff_t i = 0, row = top; i < bands; i++, row += BAND)
                    if (first - (row + BAND - 1) <= diagonal)
                        add_tile(scratch + i * band_bytes, strip, quads,
                                 next + i * quads * (QUAD_BYTES / RUN_BANDS), excess, sign, out,
                                 row, first);
            }
        }
}
