"""Gives a generated program's own identifiers other names."""

import re
from collections import Counter

# What the generator writes and does not own. Its namesakes of these keep their names too.
_FOREIGN = """
    auto bool break case class const constexpr continue decltype default do double else explicit
    float for goto if int long namespace noexcept operator override private public return sizeof
    static struct switch template true typedef typename using virtual void while
    define endif ifdef ifndef pragma unroll main std size_t int64_t
    threadIdx blockIdx blockDim dim3 x y atomicAdd
    atan2 cbrt cos cosf erf exp fabs log pow powf sin sinf sqrt tanh
    back data first value_type
"""
_IDENTIFIER = re.compile(r"^#include.*|\b[A-Za-z_]\w*", re.M)
_FUNCTION = re.compile(r"\b(?:void|float|double|real) (\w+)\((?!\))")
# Some are the C library's, so only a function that can overload them may have them.
_FUNCTION_NAMES = "sync wait barrier arrive load store reduce shfl syncthreads memcpy_async RHS"
_STEMS = """
    barrier_count atomicThing swap_rows pool MAX_N restrict_to make_cell wait_for sync_all UPDATE
    CHECK volatile_part shared_total threadCount cudaHelper hipHelper alloc_cell malloc_like
    fence_post shfl_width launch_shape lock size_of const_part is_ready get_cell powder sine_of
    item_t Widget
"""


def renamed(text, rng):
    """The text with meaningless names, and with misleading ones.

    A rule may weigh how long an expression is, so each name has the same length in both.
    """
    misleading = _misleading_names(text, rng)
    meaningless, counts = {}, Counter()
    for old, new in misleading.items():
        counts[len(new)] += 1
        meaningless[old] = f"z{counts[len(new)]:0{len(new) - 1}x}"
    return _substitute(text, meaningless), _substitute(text, misleading)


def _substitute(text, names):
    return _IDENTIFIER.sub(lambda match: names.get(match[0], match[0]), text)


def _misleading_names(text, rng):
    taken = set(_IDENTIFIER.findall(text))
    foreign = {*_FOREIGN.split(), *re.findall(r"\bstd::(\w+)", text)}
    own = sorted(n for n in taken - foreign if not re.match(r"#|__|(cuda|hip)[A-Z]", n))
    rng.shuffle(own)
    functions = set(_FUNCTION.findall(text))
    bare = [name for name in _FUNCTION_NAMES.split() if name not in taken]
    names = dict(zip((name for name in own if name in functions), bare, strict=False))
    for number, name in enumerate(own):
        stem = rng.choice(_STEMS.split())
        names.setdefault(name, f"{stem}{number}x" if stem in taken else stem)
        taken.add(names[name])
    return names
