// From projections to features, and on to scores. Each step gives the bits of its NumPy version.
#include <string.h>

// Rows that are worked on at a time. Their directions stay in the L2 cache.
enum { PIECE = 128 };

// A float this large has no room for a fraction.
TARGET static inline float nearest_float(float value) { return (value + 0x1.8p23f) - 0x1.8p23f; }

// The usual table's entry, round(63 cos(2 pi (place + 1/2) / 4096)), by a polynomial, which
// vectorises as a look-up does not. The cosine is folded to a sine of at most a quarter turn.
TARGET static inline float usual_cosine(uint32_t place) {
    enum { SIZE = 1 << TABLE_BITS };
    int32_t from_middle = 2 * (int32_t)place + 1 - SIZE;
    float t = (float)((from_middle < 0 ? -from_middle : from_middle) - SIZE / 2) / (SIZE / 2);
    float u = t * t;
    float sine = t * (98.95992f + u * (-40.692078f + u * (5.0062866f + u * -0.27422738f)));
    return nearest_float(sine);
}

// The table comes from a model's file, so every entry is compared before the polynomial is used.
TARGET static inline int is_usual(const int8_t *table) {
    int differences = 0;
    for (uint32_t place = 0; place < 1 << TABLE_BITS; place++)
        differences += usual_cosine(place) != table[place];
    return !differences;
}

// Writes the features of `count` projections to row `row` of `out`, from column `first` on.
TARGET static inline void write_cosines(const int32_t *dots, ptrdiff_t count, Angles angles,
                                        int usual, Matrix out, ptrdiff_t row, ptrdiff_t first) {
    uint32_t places[PIECE], phase = angles.phases[row];
    float buffer[PIECE], *cosines = out.item == 1 ? buffer : (float *)row_of(out, row) + first;
    for (ptrdiff_t i = 0; i < count; i++)
        places[i] = ((uint32_t)dots[i] * angles.steps[first + i] + phase) >> (32 - TABLE_BITS);
    if (usual)
        for (ptrdiff_t i = 0; i < count; i++) cosines[i] = usual_cosine(places[i]);
    else
        for (ptrdiff_t i = 0; i < count; i++) cosines[i] = angles.table[places[i]];
    if (out.item == 1) {
        int8_t *to = (int8_t *)row_of(out, row) + first;
        for (ptrdiff_t i = 0; i < count; i++) to[i] = (int8_t)(int32_t)buffer[i];
    }
}

TARGET static void look_up(Matrix dots, Angles angles, Matrix out) {
    int usual = is_usual(angles.table);
    for (ptrdiff_t row = 0; row < out.rows; row++)
        for (ptrdiff_t first = 0; first < out.columns; first += PIECE) {
            ptrdiff_t count = least(PIECE, out.columns - first);
            const float *from = (float *)row_of(dots, row) + first;
            int32_t whole[PIECE];
            for (ptrdiff_t i = 0; i < count; i++) whole[i] = (int32_t)from[i];
            write_cosines(whole, count, angles, usual, out, row, first);
        }
}

#ifdef HAS_PROJECTION
// For fewer than BAND rows, which would leave most of a strip idle. They are unpacked to `rows`.
TARGET static void project_few(Matrix weights, const int8_t *strip, ptrdiff_t pairs, Angles angles,
                               Matrix out, int16_t *restrict rows) {
    for (ptrdiff_t row = 0; row < out.columns; row++)
        for (ptrdiff_t pair = 0; pair < pairs; pair++)
            memcpy(rows + (row * pairs + pair) * 2, strip + (pair * STRIP + row) * QUAD, QUAD);
    for (ptrdiff_t feature = 0; feature < out.rows; feature++) {
        const int8_t *from = row_of(weights, feature);
        int32_t dots[BAND];
        for (ptrdiff_t row = 0; row < out.columns; row++) {
            const int16_t *direction = rows + row * 2 * pairs;
            int32_t dot = 0;
            for (ptrdiff_t i = 0; i < weights.columns; i++) dot += (int16_t)from[i] * direction[i];
            dots[row] = dot;
        }
        write_cosines(dots, out.columns, angles, 0, out, feature, 0);  // Too few to vectorise.
    }
}

// `band` has room for BAND rows of weights as int16, and starts as zeros.
TARGET static void project(Matrix weights, Matrix directions, Angles angles, Matrix out,
                           int16_t *restrict band) {
    ptrdiff_t pairs = directions.columns / QUAD_BYTES;
    if (out.columns < BAND) {
        project_few(weights, row_of(directions, 0), pairs, angles, out, band);
        return;
    }
    int usual = is_usual(angles.table);
    for (ptrdiff_t first = 0; first < out.columns; first += PIECE)
        for (ptrdiff_t top = 0; top < out.rows; top += BAND) {
            ptrdiff_t count = least(PIECE, out.columns - first);
            ptrdiff_t height = least(BAND, out.rows - top);
            for (ptrdiff_t row = 0; row < height; row++) {
                const int8_t *from = row_of(weights, top + row);
                for (ptrdiff_t i = 0; i < weights.columns; i++) band[row * 2 * pairs + i] = from[i];
            }
            int32_t dots[BAND][PIECE], products[BAND][STRIP];
            for (ptrdiff_t at = 0; at < count; at += STRIP) {
                wide_tile(band, row_of(directions, (first + at) / STRIP), pairs, products);
                for (int row = 0; row < BAND; row++)
                    memcpy(dots[row] + at, products[row], sizeof products[row]);
            }
            for (ptrdiff_t row = 0; row < height; row++)
                write_cosines(dots[row], count, angles, usual, out, top + row, first);
        }
}

// Features are multiplied this many at a time. 63 * 2**15 * RUN_FEATURES fits an int32.
enum { RUN_FEATURES = 512 };
typedef int16_t WideStrip[RUN_FEATURES / 2][STRIP][2];
_Static_assert(PIECE / STRIP * sizeof(WideStrip) < SCRATCH_BYTES, "the strips need more room");

// Widens `width` columns of `features`, from `first` on, and lays each pair of rows side by side.
TARGET static inline void pack_wide(Matrix features, ptrdiff_t first, ptrdiff_t width,
                                    int16_t strip[restrict][STRIP][2]) {
    for (ptrdiff_t row = 0; row < features.rows; row += 2) {
        // An odd last row is paired with itself, and its twin meets weights of zero.
        const int8_t *even = row_of(features, row);
        const int8_t *odd = row_of(features, least(row + 1, features.rows - 1));
        int8_t lines[2][STRIP] = {0};
        if (width == STRIP)  // Of known length, each copy is one instruction.
            memcpy(lines[0], even + first, STRIP), memcpy(lines[1], odd + first, STRIP);
        else
            memcpy(lines[0], even + first, width), memcpy(lines[1], odd + first, width);
        for (int i = 0; i < STRIP; i++)
            strip[row / 2][i][0] = lines[0][i], strip[row / 2][i][1] = lines[1][i];
    }
}

TARGET static void add_scores(Matrix readout, Matrix features, Matrix out, void *scratch) {
    WideStrip *strips = (void *)((char *)scratch + -(uintptr_t)scratch % 64);  // On a cache line.
    for (ptrdiff_t start = 0; start < features.rows; start += RUN_FEATURES) {
        Matrix run = rows_from(features, start, RUN_FEATURES);
        ptrdiff_t pairs = (run.rows + 1) / 2;
        int16_t band[BAND * RUN_FEATURES] = {0};
        for (ptrdiff_t first = 0; first < out.columns; first += PIECE) {
            ptrdiff_t count = least(PIECE, out.columns - first);
            for (ptrdiff_t at = 0; at < count; at += STRIP)
                pack_wide(run, first + at, least(STRIP, count - at), strips[at / STRIP]);
            for (ptrdiff_t top = 0; top < out.rows; top += BAND) {
                ptrdiff_t height = least(BAND, out.rows - top);
                for (ptrdiff_t row = 0; row < height; row++) {
                    const float *from = (float *)row_of(readout, top + row) + start;
                    for (ptrdiff_t i = 0; i < run.rows; i++)
                        band[row * 2 * pairs + i] = (int16_t)from[i];
                }
                for (ptrdiff_t at = 0; at < count; at += STRIP) {
                    int32_t products[BAND][STRIP];
                    wide_tile(band, (int8_t *)strips[at / STRIP], pairs, products);
                    for (ptrdiff_t row = 0; row < height; row++) {
                        double *to = (double *)row_of(out, top + row) + first + at;
                        for (ptrdiff_t i = 0; i < least(STRIP, count - at); i++)
                            to[i] += products[row][i];
                    }
                }
            }
        }
    }
}
#else
// Elsewhere BLAS multiplies faster than 16-bit integers do.
#define project NULL
#define add_scores NULL
#endif
