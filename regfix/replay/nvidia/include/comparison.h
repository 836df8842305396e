// What `regfix_compare` adds up. The order is that of `Sums` in regfix/replay/difference.py.
#pragma once

enum Sum {
    WORDS,
    DIFFERING,
    SINGLE_ERROR,
    SINGLE_NORM,
    SINGLE_BROKEN,
    INTEGERS,
    DOUBLE_ERROR,
    DOUBLE_NORM,
    DOUBLE_BROKEN,
    HUGE_EVEN,
    HUGE_ODD,
    SUMS
};

struct Comparison {
    double sums[SUMS];
    // The bytes before the first chunk that differs, as a complement; and the end of the last.
    unsigned long long not_start, end;
};

constexpr unsigned COMPARE_THREADS = 256, CHUNK_BYTES = 16384;
