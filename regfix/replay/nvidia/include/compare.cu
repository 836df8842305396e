// Compares two stretches of memory, as floats and as doubles at once, since their type is unknown.
#include "sums.h"

using Word = unsigned long long;

__device__ Word word_at(const unsigned char *data, size_t at, size_t size) {
    if (at + 8 <= size && reinterpret_cast<size_t>(data) % 8 == 0)
        return *reinterpret_cast<const Word *>(data + at);
    Word word = 0;
    for (size_t byte = 0; byte < 8 && at + byte < size; byte++)
        word |= Word(data[at + byte]) << 8 * byte;
    return word;
}

// `sums` are the error, the norm and the count of broken values. Equal values from `sentinel` up
// stand for "none", and would drown the rest.
__device__ void add_number(double *sums, double got, double wanted, double sentinel) {
    if (got == wanted || (isnan(got) && isnan(wanted))) {
        if (fabs(wanted) < sentinel) sums[1] += wanted * wanted;
    } else if (fabs(got) < 1e150 && fabs(wanted) < 1e150) {
        sums[0] += (got - wanted) * (got - wanted);
        sums[1] += wanted * wanted;
    } else {
        sums[2] += 1;
    }
}

__device__ void add_half(double *sums, unsigned got, unsigned wanted, Sum huge) {
    const unsigned exponent = wanted >> 23 & 255, other = got >> 23 & 255;
    sums[WORDS] += 1;
    sums[DIFFERING] += got != wanted;
    // As floats, small integers are subnormal, and small negative ones are NaN.
    sums[INTEGERS] += got != wanted && exponent % 255 == 0 && other % 255 == 0 && (got ^ wanted) << 1;
    sums[huge] += exponent >= 192 && exponent < 254;
    add_number(sums + SINGLE_ERROR, __uint_as_float(got), __uint_as_float(wanted), 1e30);
}

// Only chunks that differ are added up, so that unrelated data does not dilute an error.
extern "C" __global__ void regfix_compare(
    const unsigned char *got, const unsigned char *wanted, size_t size, Comparison *result) {
    double sums[SUMS] = {};
    for (size_t start = size_t(blockIdx.x) * CHUNK_BYTES; start < size;
         start += size_t(gridDim.x) * CHUNK_BYTES) {
        const size_t end = start + CHUNK_BYTES < size ? start + CHUNK_BYTES : size;
        const size_t first = start + 8 * threadIdx.x;
        bool differs = false;
        for (size_t at = first; at < end; at += 8 * COMPARE_THREADS)
            differs |= word_at(got, at, size) != word_at(wanted, at, size);
        if (!__syncthreads_or(differs)) continue;
        if (threadIdx.x == 0) {
            atomicMax(&result->not_start, ~Word(start));
            atomicMax(&result->end, Word(end));
        }
        for (size_t at = first; at < end; at += 8 * COMPARE_THREADS) {
            const Word a = word_at(got, at, size), b = word_at(wanted, at, size);
            add_half(sums, a, b, HUGE_EVEN);
            add_half(sums, a >> 32, b >> 32, HUGE_ODD);
            add_number(sums + DOUBLE_ERROR, __longlong_as_double(a), __longlong_as_double(b), 1e99);
        }
    }
    for (int sum = 0; sum < SUMS; sum++) {
        for (int lanes = 16; lanes; lanes /= 2) sums[sum] += __shfl_down_sync(~0u, sums[sum], lanes);
        if (threadIdx.x % 32 == 0 && sums[sum] != 0) atomicAdd(&result->sums[sum], sums[sum]);
    }
}
