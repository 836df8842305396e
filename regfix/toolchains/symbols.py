"""Kernel symbols: made the same in every compile, made readable, and followed through calls."""

import re
import shutil
from collections.abc import Iterable, Mapping

from regfix.system.process import tool_output

# nvcc puts a hash of the file's path and text into the names of things with internal linkage.
_STATIC_PREFIX = re.compile(r"__nv_static_(\d+)_")
_HASHED_NAMESPACE = re.compile(r"([1-9]\d)(?=_GLOBAL__N__|_INTERNAL_)|(1\d\d)(?=_GLOBAL__N__)")
_RANGE_TWIN = re.compile(r"[\w:]*sycl::[\w:]*(__pf_kernel_wrapper|RoundedRangeKernel)\w*<")


def stable_symbol(symbol: str) -> str:
    if prefix := _STATIC_PREFIX.match(symbol):
        symbol = symbol[prefix.end() + int(prefix[1]) + 1 :]
    if not (found := _HASHED_NAMESPACE.search(symbol)):
        return symbol
    rest = stable_symbol(symbol[found.end() + int(found[0]) :])
    return f"{symbol[: found.start()]}12_GLOBAL__N_1{rest}"


def demangle(symbols: Iterable[str]) -> dict[str, str]:
    """Readable names, from one run of c++filt. Without binutils, symbols stay as they are."""
    names = {symbol: symbol for symbol in symbols}
    mangled = [symbol for symbol in names if symbol.startswith("_Z")]
    if not mangled or not shutil.which("c++filt"):
        return names
    # The C++ runtime's own demangler gives up on the long symbols of Kokkos and SYCL kernels.
    given = "".join(f"{symbol}\n" for symbol in mangled).encode()
    lines = tool_output(["c++filt", "--no-recurse-limit"], given=given).decode().splitlines()
    # A SYCL kernel's symbol is that of the name of a type.
    readable = [line.removeprefix("typeinfo name for ") for line in lines]
    return names | dict(zip(mangled, readable, strict=False))


def range_twin_of(name: str, names: Iterable[str]) -> str | None:
    """The kernel among `names` that this one wraps, for SYCL launches over a rounded-up range."""
    if not _RANGE_TWIN.match(name):
        return None
    inner = name.removesuffix(">").rstrip()
    return next((other for other in names if inner.endswith((f"<{other}", f", {other}"))), None)


def reachable(kernel: str, callees: Mapping[str, Iterable[str]]) -> set[str]:
    """The kernel and every function of `callees` that it calls, directly or not."""
    seen = {kernel}
    pending = [kernel]
    while pending:
        new = {name for name in callees.get(pending.pop(), ()) if name in callees} - seen
        seen |= new
        pending += new
    return seen
