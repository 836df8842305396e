// Compares two stretches of memory.
#include "sums.h"

__device__ Word word_at(const unsigned char *data, size_t at, size_t size) {
    if (at + 8 <= size && reinterpret_cast<size_t>(data) % 8 == 0)
        return *reinterpret_cast<const Word *>(data + at);
    Word word = 0;
    for (size_t byte = 0; byte < 8 && at + byte < size; byte++)
        word |= Word(data[at + byte]) << 8 * byte;
    return word;
}

// Only chunks that differ are added up, so that unrelated data does not dilute an error.
extern "C" __global__ void regfix_compare(const unsigned char *got, const unsigned char *wanted,
                                          size_t size, Comparison *result) {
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
        for (size_t at = first; at < end; at += 8 * COMPARE_THREADS)
            add_word(sums, word_at(got, at, size), word_at(wanted, at, size));
    }
    for (int sum = 0; sum < SUMS; sum++) {
        for (int lanes = 16; lanes; lanes /= 2)
            sums[sum] += __shfl_down_sync(~0u, sums[sum], lanes);
        if (threadIdx.x % 32 == 0 && sums[sum] != 0) atomicAdd(&result->sums[sum], sums[sum]);
    }
}
