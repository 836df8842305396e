// Adds up a difference, as floats and as doubles at once, since the type is not known here.
#pragma once

#include "comparison.h"

using Word = unsigned long long;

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
    const bool differs_beyond_sign = (got ^ wanted) & 0x7fffffff;
    sums[INTEGERS] += differs_beyond_sign && exponent % 255 == 0 && other % 255 == 0;
    sums[huge] += exponent >= 192 && exponent < 254;
    add_number(sums + SINGLE_ERROR, __uint_as_float(got), __uint_as_float(wanted), 1e30);
}

__device__ void add_word(double *sums, Word got, Word wanted) {
    add_half(sums, got, wanted, HUGE_EVEN);
    add_half(sums, got >> 32, wanted >> 32, HUGE_ODD);
    add_number(sums + DOUBLE_ERROR, __longlong_as_double(got), __longlong_as_double(wanted), 1e99);
}
