"""Stands in for a CUDA program with regfix's library in it, on a machine with no GPU.

It speaks the library's commands over real cubins and a small memory. A kernel adds 1 to each float
of its first argument. The registers and symbol of its machine code decide how long that takes, and
whether it goes wrong. The script's one argument is a JSON file with the fields of `Scenario`.
"""

import json
import math
import os
import random
import re
import shutil
import socket
import struct
import sys
import time
from array import array
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

FLOATS, SPACING = 64, 1 << 32
# How `.nv.info` starts the record of a function's registers.
REGISTER_COUNT = b"\x04\x2f\x08\x00"


@dataclass
class Scenario:
    cubins: list[str]
    # Each has a symbol, and may have: times, threads, blocks, microseconds, graph, free_bytes,
    # and the numbers of the allocations that are its `arguments` and that it `writes`.
    launches: list[dict]
    # Expressions in `registers`, `size` (of the code), `symbol` and `launch`.
    cost: str = "1"
    behaviour: str = "'right'"
    allocations: list[str] = field(default_factory=lambda: ["device", "device"])
    then: str = "pass"


def kernels_in(path):
    """The registers and code size of each."""
    data = Path(path).read_bytes()
    (table,), (count, names) = (
        struct.unpack_from("<Q", data, 40),
        struct.unpack_from("<HH", data, 60),
    )
    headers = [struct.unpack_from("<I20xQQ", data, table + 64 * index) for index in range(count)]

    def text(start):
        return data[start : data.index(0, start)].decode()

    parts = {text(headers[names][1] + name): (at, size) for name, at, size in headers}
    info = data[parts[".nv.info"][0] :][: parts[".nv.info"][1]]
    found = {}
    for record in re.finditer(re.escape(REGISTER_COUNT), info):
        index, registers = struct.unpack_from("<II", info, record.end())
        (name,) = struct.unpack_from("<I", data, parts[".symtab"][0] + 24 * index)
        symbol = text(parts[".strtab"][0] + name)
        found[symbol] = {
            "registers": registers,
            "size": parts[f".text.{symbol}"][1],
            "symbol": symbol,
        }
    return found


class RefusedError(Exception):
    pass


class Gpu:
    def __init__(self, scenario):
        self.scenario = scenario
        self.memory, self.jitter = {}, random.Random(0)
        self.arrays = [self.allocate(4 * FLOATS) for _ in scenario.allocations]
        self.own = {k: v for cubin in scenario.cubins for k, v in kernels_in(cubin).items()}
        self.handles, self.durations, self.is_dead = [], [], False

    def allocate(self, size):
        self.memory[address := SPACING * (len(self.memory) + 1)] = bytearray(size)
        return address

    def view(self, address, size):
        return memoryview(self.memory[address - address % SPACING])[address % SPACING :][:size]

    def handle(self, thing):
        self.handles.append(thing)
        return len(self.handles) - 1

    def arguments(self, launch):
        return [self.arrays[index] for index in launch.get("arguments", range(len(self.arrays)))]

    def run(self, function, launch):
        """Returns nanoseconds."""
        names = {**function, "launch": launch}
        behaviour = eval(self.scenario.behaviour, names)
        if behaviour == "refused":
            raise RefusedError("CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES")
        self.is_dead |= behaviour == "faults"
        written = self.arrays[launch["writes"]] if "writes" in launch else self.arguments(launch)[0]
        time.sleep(600 * (behaviour == "hangs"))
        numbers = self.view(written, 4 * FLOATS).cast("f")
        step = {"wrong": 1.5, "rounds": 1 + 2**-20, "racy": 1 + 1e-2 * self.jitter.random()}
        numbers[:] = array("f", [each + step.get(behaviour, 1) for each in numbers])
        return round(1000 * launch.get("microseconds", 100) * eval(self.scenario.cost, names))

    def compare(self, got, wanted, size):
        got, wanted = self.view(got, size), self.view(wanted, size)
        if got == wanted:
            return []
        pairs = list(zip(got.cast("f"), wanted.cast("f"), strict=True))
        error, norm = math.fsum((a - b) ** 2 for a, b in pairs), math.fsum(b * b for _, b in pairs)
        return [0, size, len(pairs), sum(a != b for a, b in pairs), error, norm, *[0] * 7]

    def answer(self, launch, verb, rest):
        words = rest.split()
        if self.is_dead:
            raise RefusedError("CUDA_ERROR_ILLEGAL_ADDRESS")
        match verb:
            case "begin":
                return [self.handle(self.own), self.handle(self.own[launch["symbol"]])]
            case "card":
                return [64, "Stand-in GPU"]
            case "arguments":
                return [
                    word for at, each in enumerate(self.arguments(launch)) for word in (at, each, 1)
                ]
            case "allocations":
                kinds = zip(self.arrays, self.scenario.allocations, strict=True)
                return [word for base, kind in kinds for word in (base, 4 * FLOATS, kind)]
            case "allocate" if int(rest) <= launch.get("free_bytes", 1 << 30):
                return [self.allocate(int(rest))]
            case "load":
                return [self.handle(kernels_in(rest))]
            case "function":
                return [self.handle(self.handles[int(words[0])][words[1]])]
            case "copy":
                to, source, size = map(int, words)
                self.view(to, size)[:] = self.view(source, size)
                return []
            case "compare":
                return self.compare(*map(int, words))
            case "run":
                self.durations.append(self.run(self.handles[int(rest)], launch))
                return []
            case "wait":
                durations, self.durations = self.durations, []
                return durations
        raise RefusedError("CUDA_ERROR_NOT_FOUND")


class Library:
    def __init__(self, gpu):
        assert Path(os.environ["CUDA_INJECTION64_PATH"]).is_file()
        self.gpu, self.stops, self.trace, self.symbols = gpu, set(), None, []
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(os.environ["REGFIX_SOCKET"])
        self.lines, self.send = connection.makefile(), connection.sendall
        self.serve(self.set_up)

    def say(self, *words):
        self.send((" ".join(map(str, words)) + "\n").encode())

    def serve(self, answer):
        while (line := self.lines.readline() or sys.exit(1)) != "go\n":
            verb, _, rest = line.rstrip("\n").partition(" ")
            try:
                self.say("ok", *answer(verb, rest))
            except RefusedError as error:
                self.say("error", error)

    def set_up(self, verb, rest):
        if verb == "stop":
            self.stops.add(rest)
        elif verb == "trace":
            self.trace = Path(rest).open("a", buffering=1)  # noqa: SIM115
            for number, cubin in enumerate(self.gpu.scenario.cubins):
                shutil.copy(cubin, f"{rest}.{number}.image")
        return [os.environ[rest]] if verb == "getenv" and rest in os.environ else []

    def stop(self, launch, ordinal):
        before = [bytes(self.gpu.memory[base]) for base in self.gpu.arrays]
        self.say("stopped", launch["symbol"], ordinal)
        self.serve(lambda verb, rest: self.gpu.answer(launch, verb, rest))
        if before != [self.gpu.memory[base] for base in self.gpu.arrays]:
            Path("spoilt").touch()

    def record(self, launch, sequence, nanoseconds):
        symbol, arguments = launch["symbol"], self.gpu.arguments(launch)
        if symbol not in self.symbols:
            self.symbols.append(symbol)
            print(f"kernel {symbol}\nparameters {symbol} {len(arguments)}", file=self.trace)
        for second, address in enumerate(arguments):
            if (first := arguments.index(address)) < second:
                print("overlap", symbol, first, second, 1, file=self.trace)
        shape = launch.get("blocks", 1000), launch.get("threads", 256), 0, launch.get("graph", 0)
        print("launch", self.symbols.index(symbol), sequence, nanoseconds, *shape, file=self.trace)


def main():
    scenario = Scenario(**json.loads(Path(sys.argv[1]).read_text()))
    with Path("runs").open("a") as runs:
        print(os.getpid(), file=runs)
    gpu, counts = Gpu(scenario), Counter()
    library = Library(gpu)
    launches = [launch for launch in scenario.launches for _ in range(launch.get("times", 3))]
    for sequence, launch in enumerate(launches):
        symbol, is_direct = launch["symbol"], not launch.get("graph")
        if is_direct and f"{symbol} {counts[symbol]}" in library.stops:
            library.stop(launch, counts[symbol])
        counts[symbol] += is_direct
        nanoseconds = gpu.run(
            gpu.own.get(symbol) or {"registers": 0, "size": 0, "symbol": symbol}, launch
        )
        if library.trace:
            library.record(launch, sequence, nanoseconds)
    exec(scenario.then)


if __name__ == "__main__":
    main()
