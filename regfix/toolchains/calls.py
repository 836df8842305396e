"""Which functions a kernel reaches in compiled code."""

from collections.abc import Iterable, Mapping


def reachable(kernel: str, callees: Mapping[str, Iterable[str]]) -> set[str]:
    """The kernel and every function of `callees` that it calls, directly or not."""
    seen = {kernel}
    pending = [kernel]
    while pending:
        new = {name for name in callees.get(pending.pop(), ()) if name in callees} - seen
        seen |= new
        pending += new
    return seen
