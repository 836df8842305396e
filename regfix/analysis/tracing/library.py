"""What the functions, types and names of the vendors' headers do. Those headers are not read."""

import re
from enum import Enum, auto
from functools import cache


class Behaviour(Enum):
    # The result depends on the arguments' values alone.
    PURE = auto()
    # Pure, and may return a reference to an argument.
    SELECTS = auto()
    # Reads through its pointer arguments.
    LOADS = auto()
    # Writes results through the arguments after its first.
    OUTPUTS = auto()
    # Reads and writes through its pointer arguments.
    STORES = auto()
    # Writes arguments that it takes by reference.
    SWAPS = auto()
    # Keeps its place among memory accesses: barriers, fences, warp operations, clocks, output.
    ORDERED = auto()
    ATOMIC = auto()
    # May end the thread.
    HALTS = auto()

    def takes_pointer_at(self, place: int) -> bool:
        if self is Behaviour.ATOMIC:
            return place == 0
        return place > 0 if self is Behaviour.OUTPUTS else self is not Behaviour.PURE


_MATH = """
    a?(sin|cos|tan)h? (sin|cos)pi atan2 exp(2|10|m1)? log(2|10|1p|b)? ilogb pow[inr]? r?sqrt r?cbrt
    r?hypot r?norm[34]d l{0,2}abs fabs fm(in|ax) fdim fmod remainder fma mad floor ceil trunc
    l{0,2}(round|rint) nearbyint copysign nextafter ldexp scalbl?n erf(c|cx|inv|cinv)? [lt]gamma
    normcdf(inv)? [jy][01n] cyl_bessel_i[01] fdivide saturate is(nan|inf|finite|normal) signbit
"""
_PATTERNS = {
    Behaviour.SELECTS: "min max clamp move forward",
    Behaviour.PURE: rf"""
        (__|__builtin_|native_)?({"|".join(_MATH.split())})f? (u|ll|ull)(min|max)
        make_(u?(char|short|int|long|longlong)|float|double|half)[1-4] make_(cu|hip)\w*Complex
        (cu|hip)C(add|sub|mul|div|real|imag|abs|fma)f? (cu|hip)Conjf? conj real imag
        __[fd](add|sub|mul|div|rcp|r?sqrt|maf?)_r[nzud] __fmaf?_r[nzud] __u?mul(24|hi|64hi)
        __(popc|clz|ffs|brev)(ll)? __builtin_((popcount|clz|ctz|ffs)l{{0,2}}|bswap\d+|expect)
        __byte_perm __funnelshift_[lr]c? __u?sad __u?r?hadd __dp[24]a(_lo|_hi)?
        __v(abs|add|avg|cmp|max|min|neg|sad|set|sub)[a-z]*[24] __[a-z0-9]+_as_[a-z0-9]+
        __(float|double|half|bfloat16|u?int|u?ll|u?short|hiloint|low|high|halve)s?2\w+
        __h(add|sub|mul|div|fma|neg|abs|max|min|eq|ne|lt|le|gt|ge)2?(_rn|_sat)?
        h2?(exp|log|r?sqrt|sin|cos|rcp) __lane_id U?INT\d+_C
    """,
    Behaviour.LOADS: r"__ldg r?normf? nanf? memcmp strlen tex(1D|2D|3D|Cubemap)\w*",
    Behaviour.OUTPUTS: "(__)?sincos(pi)?f? frexpf? modff? remquof?",
    Behaviour.STORES: r"(__builtin_)?mem(cpy|set|move) (cu|hip)rand\w*",
    Behaviour.SWAPS: "swap",
    Behaviour.ORDERED: r"""
        __syncthreads\w* __syncwarp __threadfence\w* __shfl\w* __(ballot|any|all)(_sync)?
        __activemask __match_\w+ __reduce_\w+ (wall_)?clock(64)? __nanosleep printf group_barrier
        atomic_fence
    """,
    Behaviour.ATOMIC: r"(unsafeA|safeA|a)tomic[A-Z]\w*",
    Behaviour.HALTS: "assert abort exit __trap __builtin_(trap|unreachable|assume) __assume",
}
_FUNCTIONS = {kind: re.compile("|".join(names.split())) for kind, names in _PATTERNS.items()}

# Methods of the libraries' value types and index types.
PURE_METHODS = re.compile(
    r"get_(global|local|group)_(linear_)?(id|range)|get_(id|range|group|linear_id)|thread_rank"
)
ORDERED_METHODS = frozenset({"barrier", "mem_fence"})
# SYCL's index types, which are mere numbers. The name that their forms have.
SYCL_INDICES = re.compile(r"(?:.*sycl::)?(?:nd_item|item|id|range|group) ?<[^<>]*>")
INDEX = "sycl index"
# Pure in SYCL's namespace; elsewhere these names may mean anything.
SYCL_PURE = re.compile(
    r"dot|cross|(?:fast_)?(?:length|distance|normalize)|mix|step|smoothstep|sign|degrees|radians"
    r"|select|bitselect|popcount|c[lt]z|rotate|m(?:ul|ad)(?:24|_hi)|abs_diff|recip|divide|rootn"
)
# Namespaces in which a name means what it does in the tables above.
NAMESPACES = frozenset({"std", "cuda", "sycl", "cl", "native", "thrust", "Kokkos"})
THREAD_INDICES = re.compile(r"threadIdx|hipThreadIdx_[xyz]")
CONSTANTS = re.compile(
    r"(thread|block)Idx|(block|grid)Dim|hip((Thread|Block)Idx|(Block|Grid)Dim)_[xyz]|warpSize"
    r"|[A-Z_][A-Z0-9_]*|__func__"
)
COMPONENTS = frozenset("xyzw")

_WIDE = re.compile(r"double|long|size_t|ptr|64|Double|Object_t")
_PLAIN_TYPE = re.compile(
    r"(?:u?(?:char|short|int|long|longlong)|float|double|dim)(?P<count>[1-4]|8|16)?"
    r"|u_?(?:char|short|int|long)|u?_?int(?:_fast|_least)?\d+_t|s?size_t|u?intptr_t|ptrdiff_t"
    r"|bool|void|(?:__)?half2?|_Float16|(?:__)?(?:nv|hip)_bfloat162?|(?:cuda|hip)TextureObject_t"
    r"|(?P<pair>(?:cu|hip)(?:fft)?(?:Float|Double)?Complex|complex)|(?:cu|hip)randState\w*"
)


@cache
def behaviour_of(name: str) -> Behaviour | None:
    return next((kind for kind, names in _FUNCTIONS.items() if names.fullmatch(name)), None)


def is_vector(name: str) -> bool:
    """Whether it names one of the vector types, none of which converts to another."""
    return bool(re.fullmatch(r"u?(char|short|int|long|longlong|float|double)[1-4]", name))


def is_class(name: str) -> bool:
    """Whether a type of mere numbers can have overloaded operators."""
    return bool(re.search(r"[1-48]$|16$|half|omplex|State", name))


def plain_type_words(name: str) -> int | None:
    """The 32-bit registers that a library type takes, if it is mere numbers."""
    match = _PLAIN_TYPE.fullmatch(name)
    if not match:
        return None
    return int(match["count"] or (2 if match["pair"] else 1)) * (2 if _WIDE.search(name) else 1)
