// The feature map's weights: the rounded normals of NumPy's RandomState, several times as fast.
// That is Matsumoto and Nishimura's Mersenne Twister (MT19937), with Marsaglia's polar method.
#include <math.h>
#include <string.h>

TARGET static inline uint32_t twisted(uint32_t word, uint32_t next, uint32_t far) {
    uint32_t joined = (word & 0x80000000) | (next & 0x7fffffff);
    return far ^ joined >> 1 ^ (-(joined & 1) & 0x9908b0df);
}

// Moves the state on, and makes its words into numbers between -1 and 1, two words to a number.
TARGET static inline void next_uniforms(uint32_t *restrict key, double *restrict uniforms) {
    enum { N = TWISTER_WORDS, M = 397 };
    for (int i = 0; i < N - M; i++) key[i] = twisted(key[i], key[i + 1], key[i + M]);
    for (int i = N - M; i < N - 1; i++) key[i] = twisted(key[i], key[i + 1], key[i + M - N]);
    key[N - 1] = twisted(key[N - 1], key[0], key[M - 1]);
    uint32_t words[N];
    for (int i = 0; i < N; i++) {
        uint32_t word = key[i] ^ key[i] >> 11;
        word ^= word << 7 & 0x9d2c5680;
        word ^= word << 15 & 0xefc60000;
        words[i] = word ^ word >> 18;
    }
    for (int i = 0; i < N / 2; i++) {
        double bits = (int32_t)(words[2 * i] >> 5) * 0x1p26 + (int32_t)(words[2 * i + 1] >> 6);
        uniforms[i] = 2 * (bits * 0x1p-53) - 1;
    }
}

// To six digits. For x = m 2**e with m near 1, it is e log 2 + 2 atanh((m - 1) / (m + 1)).
TARGET static inline float logarithm(float x) {
    enum { ROOT_HALF = 0x3f3504f3, FRACTION = 0x7fffff };
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    int32_t exponent = (bits - ROOT_HALF) >> 23;
    bits = ((bits - ROOT_HALF) & FRACTION) + ROOT_HALF;
    memcpy(&x, &bits, sizeof x);
    float t = (x - 1) / (x + 1), u = t * t;
    return (float)exponent * 0.69314718f + t * (2 + u * (2 / 3.f + u * (2 / 5.f + u * (2 / 7.f))));
}

// For a sigma of up to 50, an estimate that is near a half is off by less than 2e-4.
TARGET static inline int is_clear_of_halves(float estimate) {
    return fabsf(estimate - nearest_float(estimate)) < 0.4996f;
}

TARGET static inline int8_t clipped(float whole) {
    int32_t weight = (int32_t)whole;
    return (int8_t)(weight > 127 ? 127 : weight < -127 ? -127 : weight);
}

// Returns how many words of the last state were used.
TARGET static int draw_weights(uint32_t *key, double sigma, ptrdiff_t count, int8_t *out) {
    enum { PAIRS = TWISTER_WORDS / 4 };
    int used = TWISTER_WORDS;
    for (ptrdiff_t done = 0; done < count;) {
        double uniforms[2 * PAIRS], normals[2 * PAIRS], squares[PAIRS];
        next_uniforms(key, uniforms);
        // Keep the pairs that lie inside the unit circle. NumPy gives each pair's second first.
        ptrdiff_t kept = 0;
        for (used = 0; used < TWISTER_WORDS && done + 2 * kept < count; used += 4) {
            double x = uniforms[used / 2], y = uniforms[used / 2 + 1], square = x * x + y * y;
            normals[2 * kept] = y, normals[2 * kept + 1] = x, squares[kept] = square;
            kept += (square < 1) & (square > 0);
        }
        // A weight is rounded from an estimate, unless that lies too near the middle of two.
        float estimates[2 * PAIRS];
        for (ptrdiff_t i = 0; i < kept; i++) {
            float square = (float)squares[i];
            float scale = (float)sigma * sqrtf(-2 * logarithm(square) / square);
            estimates[2 * i] = scale * (float)normals[2 * i];
            estimates[2 * i + 1] = scale * (float)normals[2 * i + 1];
        }
        ptrdiff_t made = least(2 * kept, count - done);
        int is_clear = 1;
        for (ptrdiff_t i = 0; i < made; i++) {
            out[done + i] = clipped(nearest_float(estimates[i]));
            is_clear &= is_clear_of_halves(estimates[i]);
        }
        for (ptrdiff_t i = 0; !is_clear && i < made; i++)
            if (!is_clear_of_halves(estimates[i])) {
                double scale = sqrt(-2 * log(squares[i / 2]) / squares[i / 2]);
                out[done + i] = clipped((float)nearest(sigma * (normals[i] * scale)));
            }
        done += made;
    }
    return used;
}
