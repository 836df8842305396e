"""Takes a compiler's command line apart: program, flags, targets and language."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from regfix.errors import RegfixError
from regfix.gpu.targets import Dialect
from regfix.project.files import display, read_bytes

_PATH_OPTIONS = {
    *("-I", "-iquote", "-isystem", "-idirafter", "-include", "-imacros", "--sysroot"),
    *("--rocm-path", "--hip-path", "--cuda-path", "--rocm-device-lib-path", "--gcc-toolchain"),
}
_TARGET_OPTIONS = {
    *("-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"),
    *("--offload-arch", "--cuda-gpu-arch", "--amdgpu-target", "-fsycl-targets"),
}
_BACKEND_OPTIONS = frozenset({"-Xs", "-Xsycl-target-backend"})
# Their value is for another tool, so it is never read as a flag.
_FORWARDING_OPTIONS = {
    *("-Xcompiler", "--compiler-options", "-Xptxas", "--ptxas-options", "-Xclang", "-mllvm"),
    *("-Xlinker", "-Xcudafe", "-Xarch_host", "-Xarch_device", "-Xcuda-ptxas"),
}
_OUTPUT_OPTIONS = {
    *("-o", "--output-file", "--output", "-odir", "--output-directory", "-keep-dir", "--keep-dir"),
    *("-MF", "--dependency-output", "-MT", "--dependency-target-name", "-MQ", "-MJ", "-dumpdir"),
    *("-time", "--time", "-fdevice-time-trace", "--fdevice-time-trace", "-serialize-diagnostics"),
    *("--serialize-diagnostics", "-dependency-file"),
}
_OUTPUT_SWITCH = re.compile(
    r"--|-[cSE]|--compile|-MM?D?|-MP|-M[FTQJ].+|-Wp,-MM?D\b.*|--generate-\S*dependenc\S+"
    r"|--?(keep|save-temps(=\w+)?|ptx|cubin|fatbin|objdir-as-tempdir|objtemp)"
    r"|-f(time-trace|save-optimization-record|optimization-record-file|dump-|opt-info)\S*"
)
_HOST_OPTIONS = frozenset({"-Xcompiler", "--compiler-options"})
_SYNONYMS = {
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--pre-include": "-include",
    "--x": "-x",
    "--compiler-bindir": "-ccbin",
}
_VALUE_OPTIONS = _PATH_OPTIONS | _TARGET_OPTIONS | _OUTPUT_OPTIONS | {"-x", "-ccbin"}
_JOINED = re.compile(r"(-I|-iquote|-isystem|-x(?=hip$|cuda$))=?(.+)", re.DOTALL)
_LANGUAGES = {"hip": Dialect.HIP, "cu": Dialect.CUDA, "cuda": Dialect.CUDA}
NVCC_WRAPPER = "nvcc_wrapper"
_NVCC_TARGET = re.compile(r"-(?:arch=(?:sm|compute)_|gencode)")
_PROGRAMS = {
    "hipcc": Dialect.HIP,
    "nvcc": Dialect.CUDA,
    NVCC_WRAPPER: Dialect.CUDA,
    "dpcpp": Dialect.SYCL,
    **dict.fromkeys(("acpp", "syclcc", "syclcc-clang"), Dialect.SYCL),
}
_LAUNCHERS = frozenset({"ccache", "sccache", "distcc", "icecc", "buildcache", "env"})
_DEVICE = re.compile(r"(?:-device\s+|--offload-arch=|--cuda-gpu-arch=)\S+")
_MAX_RESPONSE_DEPTH = 8
_WORD = re.compile(r"""(?:[^\s\\"']+|\\.|"(?:\\.|[^"\\])*"|'[^']*'|\S)++""", re.DOTALL)
_QUOTING = re.compile(r"""[\\"']""")


@dataclass(frozen=True)
class Command:
    directory: Path
    compiler: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    arch: tuple[str, ...] = ()
    # The language that the program or its flags ask for, if they do.
    dialect: Dialect | None = None
    # What `arch` was read from.
    target_flags: tuple[str, ...] = ()


def parse_command(words: Sequence[str], directory: Path, source: Path) -> Command:
    """A whole line of a build, which compiles `source`."""
    start = program_index(words)
    if start is None:
        raise RegfixError(f"the command for {display(source)} names no compiler")
    program, *arguments = _as_kokkos_runs(_expand(words[start:], directory))
    if "/" in program:
        program = os.path.normpath(directory / program)
    rest = [
        word
        for word in arguments
        if not (word.endswith(source.name) and (directory / word).resolve() == source.resolve())
    ]
    parsed = parse_flags(rest, directory)
    dialect = parsed.dialect or program_dialect(program)
    if Path(program).name == "nvc++" and (source.suffix == ".cu" or "-cuda" in parsed.flags):
        dialect = Dialect.CUDA
    return replace(parsed, compiler=(program,), dialect=dialect)


def parse_flags(words: Sequence[str], directory: Path) -> Command:
    flags: list[str] = []
    arch: list[str] = []
    target_flags: list[str] = []
    dialect = None
    for option, value in _without_outputs(_expand(words, directory)):
        if option == "-x":
            dialect = _LANGUAGES.get(value or "")
        elif option in _TARGET_OPTIONS:
            arch += _targets(value or "")
            target_flags.append(f"{option}={value}")
        elif option.partition("=")[0] in _BACKEND_OPTIONS and _targets(value or ""):
            arch += _targets(value or "")
            flags += _without_device(option, value or "")
            target_flags += [option, " ".join(_DEVICE.findall(value or ""))]
        else:
            flags += _spell(option, value, directory)
    if "-fsycl" in flags:
        dialect = Dialect.SYCL
    elif dialect is None and any(name.startswith("gfx") for name in arch):
        dialect = Dialect.HIP
    named = tuple(dict.fromkeys(arch))
    return Command(directory, (), tuple(flags), named, dialect, tuple(target_flags))


def response_files(words: Sequence[str], directory: Path) -> list[Path]:
    """Those that the words name, directly or not, up to the first that cannot be read."""
    read: list[Path] = []
    with suppress(RegfixError):
        _expand(words, directory, read)
    return read


def without_responses(words: Sequence[str], directory: Path) -> list[str]:
    """The same words, with those of each response file in its place."""
    return _expand(words, directory)


def program_index(words: Sequence[str]) -> int | None:
    """Where the program stands, behind any launchers."""
    return next((i for i, word in enumerate(words) if not _is_launcher(word)), None)


def split_words(line: str) -> list[str]:
    """As a shell would. `shlex` is slow, so it sees only the words that need it."""
    return [shlex.split(word)[0] if _QUOTING.search(word) else word for word in _WORD.findall(line)]


@lru_cache(maxsize=1 << 14)
def resolved(directory: Path, name: str) -> Path:
    """A build names the same few folders in every command."""
    return (directory / name).resolve()


def program_dialect(program: str) -> Dialect | None:
    return _PROGRAMS.get(Path(program).stem)


def anchor_flags(words: Sequence[str], directory: Path) -> tuple[str, ...]:
    """The same flags, meaning the same from any folder."""
    pairs = options(_expand(words, directory))
    return tuple(word for option, value in pairs for word in _spell(option, value, directory))


def options(words: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Each option with its value, however the two were joined."""
    stream = iter(words)
    for word in stream:
        name, equals, value = word.partition("=")
        name = _SYNONYMS.get(name, name)
        if word in _FORWARDING_OPTIONS or name in _BACKEND_OPTIONS:
            yield word, next(stream, "")
        elif name in _VALUE_OPTIONS:
            yield name, value if equals else next(stream, "")
        elif joined := _JOINED.fullmatch(word):
            yield joined[1], joined[2]
        else:
            yield word, None


def _without_outputs(words: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """No compile of ours may write into the user's build."""
    for option, value in options(words):
        name, equals, joined = option.partition("=")
        if name in _HOST_OPTIONS:
            given = re.split(r"[,\s]+", (joined if equals else value or "").strip('"'))
            kept = list(_without_outputs(given))
            if kept == list(options(given)):
                yield option, value
            elif kept:
                yield name, ",".join(word for pair in kept for word in pair if word)
        elif option not in _OUTPUT_OPTIONS and not _OUTPUT_SWITCH.fullmatch(option):
            yield option, value


def _spell(option: str, value: str | None, directory: Path) -> list[str]:
    if value is None:
        return ["-rdc=true" if option in ("-dc", "--device-c") else option]
    if _is_path(option, value, directory):
        value = str(resolved(directory, value))
    if option == "-I":
        return [f"-I{value}"]
    if option in _VALUE_OPTIONS and option.startswith(("--", "-fsycl")):
        return [f"{option}={value}"]
    return [option, value]


def _is_path(option: str, value: str, directory: Path) -> bool:
    if option in ("-include", "-imacros"):  # else it is looked for like any header
        return (directory / value).is_file()
    return option in _PATH_OPTIONS


def _targets(value: str) -> list[str]:
    """The GPUs that an option's value names. PTX counts only where no machine code is asked for."""
    real = re.findall(r"gfx[0-9a-f]+(?:(?:-\d)?-generic)?(?::\w+[+-])*|sm_\d+[af]?", value)
    virtual = [f"sm_{number}" for number in re.findall(r"compute_(\d+[af]?)", value)]
    intel = re.findall(r"(?:intel_gpu_|-device\s+)([\w.-]+(?:,(?!\w+_gpu_|spir)[\w.-]+)*)", value)
    return (real or virtual) + [name for names in intel for name in names.split(",")]


def _without_device(option: str, value: str) -> list[str]:
    rest = _DEVICE.sub("", value).strip()
    return [option, rest] if rest else []


def _as_kokkos_runs(words: list[str]) -> list[str]:
    """Kokkos hands the compiles that depend on it to a compiler other than the one named."""
    depends = "-DKOKKOS_DEPENDENCE" in words
    if Path(words[0]).name == "kokkos_launch_compiler" and words[3:]:
        redirected, _, named, *arguments = words[1:]
        return [redirected if depends else named, *arguments]
    # CMake's database leaves that script out, and shows nvcc's flags on the host compiler.
    if depends and not program_dialect(words[0]) and any(map(_NVCC_TARGET.match, words)):
        return [NVCC_WRAPPER, "-ccbin", *words]
    return words


def _is_launcher(word: str) -> bool:
    return Path(word).name in _LAUNCHERS or re.match(r"\w+=", word) is not None


def _expand(
    words: Sequence[str], directory: Path, read: list[Path] | None = None, depth: int = 0
) -> list[str]:
    """Puts the words of each response file in its place, and adds the files to `read`."""
    expanded: list[str] = []
    stream = iter(words)
    for word in stream:
        name, equals, value = word.partition("=")
        if name in ("--options-file", "-optf"):
            files = (value if equals else next(stream, "")).split(",")
        elif word.startswith("@"):
            files = [word[1:]]
        else:
            expanded.append(word)
            continue
        for file in files:
            if read is not None:
                read.append(directory / file)
            expanded += _expand(_response(directory / file, depth), directory, read, depth + 1)
    return expanded


def _response(path: Path, depth: int) -> list[str]:
    if depth >= _MAX_RESPONSE_DEPTH:
        raise RegfixError(f"{display(path)}: response files name each other without end")
    try:
        return split_words(read_bytes(path).decode("utf-8-sig", "surrogateescape"))
    except ValueError as error:
        raise RegfixError(f"{display(path)}: {str(error).lower()}") from error
