// Prints, for each instruction set that runs here, a checksum of every step's results on fixed
// inputs. It needs no Python, so it can run under an emulator.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "native.h"

static uint64_t seed, checksum;

static uint32_t next(void) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(seed >> 32);
}

static void note(Matrix matrix) {
    for (ptrdiff_t i = 0; i < matrix.rows * matrix.stride; i++)
        checksum = (checksum ^ (uint8_t)matrix.data[i]) * 1099511628211u;
}

static Matrix matrix(ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t item) {
    char *data = calloc((size_t)(rows * columns), (size_t)item);
    return (Matrix){data, rows, columns, columns * item, item};
}

#define FILL(m, type, value) \
    for (ptrdiff_t i = 0; i < m.rows * m.columns; i++) ((type *)m.data)[i] = (type)(value)

static Matrix packed(const InstructionSet *set, ptrdiff_t rows, ptrdiff_t length, Matrix sums) {
    Matrix values = matrix(rows, length, 1);
    // The first row is all 63, and the second all -63.
    FILL(values, int8_t, i < length ? 63 : i < 2 * length ? -63 : (int)(next() % 127) - 63);
    Matrix strips = matrix(strips_for(rows), quads_for(length) * QUAD_BYTES, 1);
    set->pack(values, strips, row_of(sums, 0));
    return strips;
}

static void run(const InstructionSet *set, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t length) {
    Matrix sums = matrix(1, columns, 4), out = matrix(rows, columns, 4);
    Matrix left = packed(set, rows, length, matrix(1, rows, 4));
    Matrix right = packed(set, columns, length, sums);
    int8_t *scratch = malloc(SCRATCH_BYTES);
    set->multiply(left, right, row_of(sums, 0), out, 1, columns, scratch);
    note(out);
    set->multiply(left, right, row_of(sums, 0), out, -1, 0, scratch);
    note(out);

    Matrix dots = matrix(rows, length, 4), steps = matrix(1, rows + length, 4);
    Matrix table = matrix(1, 1 << TABLE_BITS, 1);
    FILL(dots, float, (int32_t)next() >> 7);
    FILL(steps, uint32_t, next());
    // At odd lengths it is the usual table, whose entries are computed.
    FILL(table, int8_t, length % 2 ? lrint(63 * cos((i + 0.5) * M_PI / 2048)) : (int8_t)next());
    Angles angles = {row_of(steps, 0), (uint32_t *)row_of(steps, 0) + length, row_of(table, 0)};
    for (int item = 1; item <= 4; item += 3) {
        Matrix features = matrix(rows, length, item);
        set->look_up(dots, angles, features);
        note(features);
    }

    Matrix halves = matrix(rows, length, 2), doubles = matrix(rows, length, 8);
    FILL(halves, uint16_t, next() & 0xbfff);
    FILL(doubles, double, (int32_t)next() / 3.0);
    Matrix inputs[] = {halves, dots, doubles};
    for (int i = 0; i < 3; i++) {
        Matrix directions = matrix(rows, length, 2);
        Matrix lengths = matrix(1, rows, 8), hashes = matrix(1, rows, 8);
        set->round_rows(inputs[i], 2047, directions, row_of(lengths, 0), calloc((size_t)length, 8));
        set->hash_rows(directions, row_of(steps, 0), row_of(hashes, 0));
        note(directions);
        note(lengths);
        note(hashes);
    }

    // Whole numbers, whose sums no order of adding can round.
    Matrix factor = matrix(rows, length, 4);
    Matrix skinny = matrix(length, 80, 4), product = matrix(rows, 80, 4);
    FILL(factor, float, next() % 256);
    FILL(skinny, float, next() % 3);
    set->add_skinny(factor, 0, skinny, product);
    note(product);
    skinny = matrix(rows, 80, 8), product = matrix(length, 80, 8);
    FILL(skinny, double, next() % 3);
    set->add_skinny(dots, 1, skinny, product);
    note(product);
    Matrix vector = matrix(1, length, 8), image = matrix(1, rows, 8);
    FILL(vector, double, next() % 3);
    set->add_matvec(dots, 0, vector, image);
    note(image);
    FILL(image, double, next() % 3);
    set->add_matvec(dots, 1, image, vector);
    note(vector);
    Matrix key = matrix(1, TWISTER_WORDS, 4), weights = matrix(rows, length, 1);
    FILL(key, uint32_t, next());
    checksum += set->draw_weights(row_of(key, 0), 32, rows * length, row_of(weights, 0));
    note(weights);
    FILL(vector, double, next() % 3);
    set->add_matvec(weights, 0, vector, image);
    note(image);
    set->add_skinny(weights, 1, skinny, product);
    note(product);
    Matrix turned = matrix(length, rows, 1);
    set->transpose(weights, turned);
    note(turned);
    Matrix centred = matrix(columns, rows, 4), across = matrix(1, rows + columns, 8);
    FILL(across, double, next() / 7e6);
    set->centre(out, 0.3, row_of(across, 0), (double *)row_of(across, 0) + rows, centred);
    note(centred);
}

int main(void) {
    static const ptrdiff_t shapes[][3] = {
        {1, 1, 1}, {8, 32, 62}, {9, 33, 63}, {131, 70, 129}, {13, 37, 4101}, {2, 2, 16384},
    };
    for (const InstructionSet *const *set = INSTRUCTION_SETS; *set; set++) {
        if (!(*set)->runs_here()) continue;
        seed = checksum = 1;
        for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
            run(*set, shapes[i][0], shapes[i][1], shapes[i][2]);
        printf("%s %llx\n", (*set)->name, (unsigned long long)checksum);
    }
    return 0;
}
