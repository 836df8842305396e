"""Runs CUDA and HIP programs on the CPU, with g++ and the emulator beside this file."""

import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from support.translate import mask, partner, translate

EMULATOR = Path(__file__).with_name("emulator")
COMPILER = ("g++", "-std=c++17", "-O2", "-ffp-contract=off", "-w", "-pipe")
TIMEOUT_SECONDS = 300
LAUNCH_FAILURE = 70

QUOTED_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.M)
ANY_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"][^>"\n]+[>"]', re.M)
DEFINED = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.M)
MAIN = re.compile(r"\bint\s+main\s*\(\s*(?:void\s*)?([^)]*)\)\s*(\{)")


class CpuError(AssertionError):
    """The program did not compile, or did not exit with 0."""

    def __init__(self, message, output):
        super().__init__(message, output)
        self.message, self.output = message, output

    def __str__(self):
        return f"{self.message}:\n{self.output[:6000]}"


class Run(NamedTuple):
    status: int
    stdout: str


def run_on_cpu(source, flags=(), args=()):
    """The stdout of a program, given as text, bytes or a path. `flags` go to g++, after -O2."""
    with tempfile.TemporaryDirectory(prefix="run-on-cpu-") as name:
        work = Path(name)
        if isinstance(source, Path):
            main = _stage(source.absolute(), work / "src")
            flags = [f"-I{source.absolute().parent}", *flags]
        else:
            main = work / "program.cu"
            main.write_text(translate(_text(source)), "latin-1")
        return _build_and_run(main, work, flags, args)


def run_many_on_cpu(sources, flags=(), args=()):
    """The stdout of each of several whole programs, at the price of one compile."""
    runs = run_batch(sources, flags, args)
    for index, run in enumerate(runs):
        if run.status:
            raise CpuError(f"program {index} exited with {run.status}", run.stdout)
    return [run.stdout for run in runs]


def run_batch(sources, flags=(), args=()):
    """As `run_many_on_cpu`, but gives a `Run` for each program, even one that fails.

    Each is compiled in a namespace and run in a process of its own. So a program may not include
    headers of its own, name its globals with `::`, or add overloads to a library function.
    """
    texts = [_text(source) for source in sources]
    includes = dict.fromkeys(line for text in texts for line in ANY_INCLUDE.findall(text))
    mains = ", ".join(f"program_{index}::main" for index in range(len(texts)))
    parts = [
        *includes,
        *(_enclose(text, f"program_{index}") for index, text in enumerate(texts)),
        f"static int (*const programs[])(int, char **) = {{{mains}}};",
        "int main(int argc, char **argv) {",
        f"  return emulator::run_programs(programs, {len(texts)}, argc, argv);",
        "}",
    ]
    with tempfile.TemporaryDirectory(prefix="run-on-cpu-") as name:
        main = Path(name, "batch.cu")
        main.write_text("\n".join(parts), "latin-1")
        return parse_runs(_build_and_run(main, Path(name), flags, args))


def parse_runs(output):
    """Splits the output of `emulator::run_programs`."""
    fields = output.split("\0")
    return [Run(int(fields[at + 1]), fields[at]) for at in range(0, len(fields) - 1, 2)]


def _text(source):
    if isinstance(source, Path):
        source = source.read_bytes()
    if isinstance(source, str):
        source = source.encode()
    return source.removeprefix(b"\xef\xbb\xbf").decode("latin-1")


def _enclose(text, namespace):
    """One program of a batch, with its macros undone and its `main` made an ordinary function."""
    text = translate(ANY_INCLUDE.sub("", text))
    code = mask(text)
    main = MAIN.search(code)
    end = partner(code, main.start(2), "}")
    macros = dict.fromkeys(DEFINED.findall(code))
    return "\n".join(
        [
            *(f'#pragma push_macro("{macro}")' for macro in macros),
            f"namespace {namespace} {{",
            f'#line 1 "{namespace}"',
            f"{text[: main.start()]}int main({main[1] or 'int, char **'}) "
            f"{text[main.start(2) : end]} return 0; {text[end:]}",
            "}",
            *(f'#pragma pop_macro("{macro}")' for macro in macros),
        ]
    )


def _stage(path, root):
    """Writes translated copies of `path` and its quoted includes under `root`."""
    copy = root / path.relative_to(path.anchor)
    if not copy.exists():
        text = _text(path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(translate(text), "latin-1")
        for name in QUOTED_INCLUDE.findall(text):
            header = Path(os.path.normpath(path.parent / name))
            if header.is_file():
                _stage(header, root)
    return copy


def _build_and_run(main, work, flags, args):
    built = _prebuilt(tuple(flag for flag in flags if flag.startswith(("-O", "-f", "-m", "-std"))))
    program = work / "program"
    headers = [f"-I{built}", f"-I{EMULATOR}", f"-I{EMULATOR}/include", "-include", "gpu.h"]
    _run([*COMPILER, *headers, *flags, built / "scheduler.o", "-x", "c++", main, "-o", program])
    return _run([program, *args])


@cache
def _prebuilt(flags):
    """A folder with the scheduler's object and gpu.h precompiled, shared between test runs."""
    digest = hashlib.sha256(repr((COMPILER, flags, _run(["g++", "--version"]))).encode())
    for path in sorted(EMULATOR.glob("*.*")):
        digest.update(path.read_bytes())
    folder = Path(tempfile.gettempdir(), f"regfix-emulator-{os.getuid()}-{digest.hexdigest()[:16]}")
    folder.mkdir(mode=0o700, exist_ok=True)
    for product, arguments in {
        "scheduler.o": ["-fcf-protection=none", "-c", EMULATOR / "scheduler.cpp"],
        "gpu.h.gch": [*flags, "-x", "c++-header", EMULATOR / "gpu.h"],
    }.items():
        if not (folder / product).exists():
            partial = folder / f"{os.getpid()}-{product}"
            _run([*COMPILER, *arguments, "-o", partial])
            partial.replace(folder / product)
    return folder


def _run(command):
    done = subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS)
    if done.returncode:
        output = (done.stdout[-2000:] + done.stderr).decode(errors="replace")
        raise CpuError(f"{Path(command[0]).name} exited with {done.returncode}", output)
    return done.stdout.decode(errors="replace")
