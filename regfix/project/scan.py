"""What a file includes and which GPU language it shows, read without a parser."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Flag, auto
from functools import reduce
from operator import or_
from os import fsdecode


class Sign(Flag):
    NONE = 0
    # `__global__` or a launch.
    KERNEL = auto()
    # `__device__`, which plain C++ files also meet in the headers that they share.
    DEVICE = auto()
    # A lambda or function that a portability library may run on a GPU.
    PORTABLE = auto()
    KOKKOS = auto()
    SYCL = auto()
    HIP = auto()
    CUDA = auto()
    # The runtime's header is included outside any `#if`.
    ALWAYS_HIP = auto()
    ALWAYS_CUDA = auto()


@dataclass(frozen=True)
class Include:
    name: str
    quoted: bool


@dataclass(frozen=True)
class Scan:
    includes: tuple[Include, ...] = ()
    # The macros in `#include MACRO`, and the file names that macros here stand for.
    computed: tuple[str, ...] = ()
    named_files: tuple[str, ...] = ()


_COMMENT_OR_STRING = re.compile(
    rb"""//[^\n]*|/\*.*?(?:\*/|\Z)|'\\?"'|\#[ \t]*include[ \t]*["<][^">\n]*[">]"""
    rb"""|"(?<=R")(\w{0,16})\(.*?(?:\)\1"|\Z)|"(?:\\.|[^"\\\n])*"?""",
    re.DOTALL,
)
_DIRECTIVE = re.compile(
    rb"#[ \t]*(?:include(?:_next)?[ \t]*(?:\"(?P<quoted>[^\"\n]+)\"|<(?P<angled>[^>\n]+)>"
    rb"|(?<=[ \t])(?P<macro>\w+))|define[ \t]+\w+[ \t]+[\"<](?P<file>[^\">\n]+\.\w+)[\">])"
)
_GUARD = re.compile(
    rb"\A[^#]*(?:#\s*pragma once\s*)?#\s*if(?:ndef|\s*!\s*defined)\W*(\w+)\W+define \1"
)
_NESTING = re.compile(
    rb"#[ \t]*(if|endif|include[ \t]*[\"<](hip/hip_runtime|cuda(?:_runtime)?\.h))"
)
_API = rb"(?:Malloc|Mem[cs]|Free|DeviceSync|Error_t|Stream|Event|Launch|GetLast|Success|SetDevice)"
# The words come first so that a file with none of them costs no regular expression.
_SIGNS = {
    Sign.KERNEL: (
        (b"__global__", b"<<<", b"LaunchKernel"),
        rb"__global__|[^<\n]<<<[^<]|LaunchKernel",
    ),
    Sign.DEVICE: ((b"__device__",), rb"__device__"),
    Sign.PORTABLE: (
        (b"KOKKOS_", b"RAJA_", b"AMREX_GPU_", b"MFEM_"),
        rb"KOKKOS_(?:CLASS_)?LAMBDA|KOKKOS_(?:\w*INLINE_)?FUNCTION|MFEM_FORALL"
        rb"|(?:RAJA|AMREX_GPU|MFEM)_(?:HOST_)?DEVICE",
    ),
    Sign.KOKKOS: ((b"Kokkos", b"KOKKOS_"), rb"\bKokkos(?:\b|_\w+\.hpp)|\bKOKKOS_"),
    Sign.SYCL: ((b"sycl",), rb"sycl ?::|sycl\.hpp|namespace\s+(?:cl::)?sycl\b"),
    Sign.HIP: ((b"hip",), rb"hip/hip_|hip(?:Thread|Block)Idx_|hip" + _API),
    Sign.CUDA: ((b"cuda",), rb"cuda(?:_runtime|_runtime_api|_fp16)?\.h\b|cuda" + _API),
}


def scan(data: bytes) -> Scan:
    found: dict[str | None, list[str]] = {"macro": [], "file": []}
    includes = []
    for match in _DIRECTIVE.finditer(_without(b"/", data)):
        kind = match.lastgroup
        name = fsdecode(match[kind or 0])
        if kind in found:
            found[kind].append(name)
        else:
            includes.append(Include(name, kind == "quoted"))
    return Scan(tuple(includes), tuple(found["macro"]), tuple(found["file"]))


def signs(data: bytes) -> Sign:
    likely = [sign for sign, (words, _) in _SIGNS.items() if any(word in data for word in words)]
    if not likely:
        return Sign.NONE
    code = _without(b'/"', data)
    shown = (sign for sign in likely if re.search(_SIGNS[sign][1], code))
    return reduce(or_, [*shown, *_unconditional(code)], Sign.NONE)


def _unconditional(code: bytes) -> Iterator[Sign]:
    depth = -1 if _GUARD.match(code) else 0
    for match in _NESTING.finditer(code):
        if not match[2]:
            depth += 1 if match[1] == b"if" else -1
        elif depth <= 0:
            yield Sign.ALWAYS_HIP if match[2].startswith(b"hip") else Sign.ALWAYS_CUDA


def _without(openers: bytes, data: bytes) -> bytes:
    """Drops comments for a slash, and strings for a quote. The name in an `#include` stays."""
    return _COMMENT_OR_STRING.sub(lambda match: b" " if match[0][0] in openers else match[0], data)
