"""The child process that holds libclang. It answers one line of JSON with another."""

import json
import os
import resource
import sys
import threading
from collections import OrderedDict
from collections.abc import Collection
from typing import Any

from regfix.semantic.clang.bindings import TooLargeError
from regfix.semantic.clang.instantiations import Definitions
from regfix.semantic.clang.lower import lowered
from regfix.semantic.clang.parse import Parsed, RefusedError
from regfix.semantic.clang.tables import Tables

# All of one function's configurations should fit, or each question would mean a new parse.
_KEPT_UNITS, _KEPT_OF_OTHER_FILES = 16, 6
# Linux counts resident memory in kilobytes, and macOS in bytes.
_KEPT_LARGE_UNITS, _LARGE_RESIDENT = 4, 2 << (20 if sys.platform == "linux" else 30)
_STACK_BYTES, _DEEPEST = 256 << 20, 60_000
_MEMORY_BYTES = 4 << 30


class _Unit:
    def __init__(self, request: dict[str, Any]) -> None:
        self.path: str = request["path"]
        self.parsed = Parsed(request)
        self.tables = Tables(self.parsed)
        self.definitions = Definitions(self.tables)

    def answer(self, question: str, number: int) -> Any:
        tables, parsed = self.tables, self.parsed
        if question == "layout":
            return tables.layout(number)
        if question == "references":
            return self.definitions.references()
        if question == "body":
            try:
                return lowered(tables, tables.cursors[number])
            except (TooLargeError, RecursionError):
                return {"error": [*parsed.place_of(tables.cursors[number]), "it is too large"]}
        return {
            "definitions": self.definitions.written(),
            "declarations": self.definitions.declarations(),
            "macro_uses": list(parsed.macro_ends),
            "errors": parsed.errors,
            "skipped": parsed.skipped(),
            "included": parsed.included(),
        }


def _is_full(units: Collection[_Unit], path: str) -> bool:
    is_large = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > _LARGE_RESIDENT
    most = _KEPT_LARGE_UNITS if is_large else _KEPT_UNITS
    return len(units) >= most or sum(each.path != path for each in units) >= _KEPT_OF_OTHER_FILES


def _serve() -> None:
    units: OrderedDict[str, _Unit] = OrderedDict()
    for line in sys.stdin:
        message = json.loads(line)
        name, reply = message["unit"], {}
        try:
            for unused in units.keys() & message["unused"]:
                units.pop(unused).parsed.close()
            if "parse" in message:
                if _is_full(units.values(), message["parse"]["path"]):
                    units.popitem(last=False)[1].parsed.close()
                units[name] = _Unit(message["parse"])
            if unit := units.get(name):
                units.move_to_end(name)
                reply = {"answer": unit.answer(*message["question"])}
                reply |= {"types": unit.tables.new_types, "symbols": unit.tables.new_symbols}
                unit.tables.new_types, unit.tables.new_symbols = [], []
        except RefusedError:
            reply = {"refused": "clang refuses its flags"}
        except TooLargeError:
            reply = {"refused": "it expands to too much code"}
        print(json.dumps(reply, separators=(",", ":")), flush=True)


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_DATA)
    # macOS refuses a limit this low.
    if sys.platform == "linux" and (most == resource.RLIM_INFINITY or most > _MEMORY_BYTES):
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Clang then parses on this thread's large stack, and not on a small one of its own.
    os.environ["LIBCLANG_NOTHREADS"] = "1"
    sys.setrecursionlimit(_DEEPEST)
    threading.stack_size(_STACK_BYTES)
    serving = threading.Thread(target=_serve, daemon=True)
    serving.start()
    parent = os.getppid()
    # A parent that was killed cannot end a parse that would never finish.
    while serving.is_alive() and os.getppid() == parent:
        serving.join(0.5)
    os._exit(0)


if __name__ == "__main__":
    main()
