// BLAKE2b (RFC 7693) with a digest of 8 bytes, of several rows at once: one in each vector lane.
// hashlib takes a call a row, and its rounds cannot use wide vectors on a single message.
#include <string.h>

typedef uint64_t Lanes __attribute__((vector_size(VECTOR_BYTES)));
enum { ROWS_AT_ONCE = VECTOR_BYTES / 8, BLOCK_BYTES = 128 };

static const uint64_t INITIAL[8] = {
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
};

// The order in which each round takes the sixteen words, a hexadecimal digit a word.
static const uint64_t SCHEDULE[10] = {
    0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194, 0x7931dcbe265a40f8,
    0x905724afe1bc683d, 0x2c6a0b834d75fe19, 0xc51fed4a0763928b, 0xdb7ec13950f4862a,
    0x6fe9b308c2d714a5, 0xa2847615fb9e3cd0,
};

TARGET static inline Lanes rotated(Lanes x, int bits) { return x >> bits | x << (64 - bits); }

TARGET static void compress(Lanes state[8], const Lanes words[16], uint64_t bytes, int last) {
    Lanes v[16];
    for (int i = 0; i < 8; i++) {
        v[i] = state[i];
        v[i + 8] = (Lanes){0} + INITIAL[i];
    }
    v[12] ^= bytes;
    if (last) v[14] = ~v[14];
    for (int round = 0; round < 12; round++) {
        uint64_t order = SCHEDULE[round % 10];
#pragma GCC unroll 8
        for (int mix = 0; mix < 8; mix++, order <<= 8) {
            // v is a square of four by four. Its columns are mixed, and then its diagonals.
            int slant = mix / 4, a = mix % 4, b = 4 + (a + slant) % 4;
            int c = 8 + (a + 2 * slant) % 4, d = 12 + (a + 3 * slant) % 4;
            v[a] += v[b] + words[order >> 60];
            v[d] = rotated(v[d] ^ v[a], 32);
            v[c] += v[d];
            v[b] = rotated(v[b] ^ v[c], 24);
            v[a] += v[b] + words[order >> 56 & 15];
            v[d] = rotated(v[d] ^ v[a], 16);
            v[c] += v[d];
            v[b] = rotated(v[b] ^ v[c], 63);
        }
    }
    for (int i = 0; i < 8; i++) state[i] ^= v[i] ^ v[i + 8];
}

// The block that starts `at` bytes into a message: a direction of `size` bytes, then its step.
TARGET static inline void read_block(const char *direction, ptrdiff_t size, uint32_t step,
                                     ptrdiff_t at, uint64_t block[16]) {
    if (at + BLOCK_BYTES <= size) {
        memcpy(block, direction + at, BLOCK_BYTES);
        return;
    }
    memset(block, 0, BLOCK_BYTES);
    if (at < size) memcpy(block, direction + at, (size_t)(size - at));
    for (ptrdiff_t i = 0, place = size - at; i < 4; i++, place++)
        if (place >= 0 && place < BLOCK_BYTES) ((uint8_t *)block)[place] = (uint8_t)(step >> 8 * i);
}

TARGET static void hash_rows(Matrix directions, const uint32_t *steps, uint64_t *hashes) {
    ptrdiff_t size = directions.columns * directions.item, length = size + 4;
    for (ptrdiff_t first = 0; first < directions.rows; first += ROWS_AT_ONCE) {
        ptrdiff_t count = least(ROWS_AT_ONCE, directions.rows - first);
        Lanes state[8], words[16] = {0};
        for (int i = 0; i < 8; i++) state[i] = (Lanes){0} + INITIAL[i];
        state[0] ^= 0x01010008;  // No key, no tree, and 8 bytes of digest.
        for (ptrdiff_t at = 0; at < length; at += BLOCK_BYTES) {
            for (ptrdiff_t lane = 0; lane < count; lane++) {
                uint64_t block[16];
                read_block(row_of(directions, first + lane), size, steps[first + lane], at, block);
                for (int i = 0; i < 16; i++) words[i][lane] = block[i];
            }
            ptrdiff_t end = least(at + BLOCK_BYTES, length);
            compress(state, words, (uint64_t)end, end == length);
        }
        for (ptrdiff_t lane = 0; lane < count; lane++) hashes[first + lane] = state[0][lane];
    }
}
