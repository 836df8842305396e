"""Builds the library that the driver loads into the user's program."""

import os
import shlex
from pathlib import Path

from regfix.errors import MissingCompilerError, RegfixError
from regfix.gpu.targets import Dialect, Target
from regfix.project.unit import Unit
from regfix.replay.nvidia import cubin
from regfix.replay.vendor import Injection
from regfix.system import cache, installs
from regfix.system.pool import Pool
from regfix.system.process import Runner
from regfix.toolchains import flags
from regfix.toolchains.job import errors
from regfix.toolchains.toolbox import NO_EDITS, Toolbox

SOURCES = Path(__file__).parent / "include"
_BUILD_SECONDS = 300
_FLAGS = ("-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread")
# Where toolkits, wheels and conda keep CUPTI's header and its library.
_LAYOUTS = (
    ("extras/CUPTI/include", "extras/CUPTI/lib64"),
    ("include", "lib64"),
    ("include", "lib"),
    ("include", "lib/*-linux-gnu"),
    ("targets/*/include", "targets/*/lib"),
)


def injection(toolbox: Toolbox, unit: Unit, target: Target, folder: Path) -> Injection:
    own_flags = flags.toolchain_flags(unit.flags)
    helper = Unit(SOURCES / "compare.cu", Dialect.CUDA, folder, own_flags, unit.compiler)
    with Pool(1) as pool:
        compiling = pool.submit(cubin.compile, toolbox, helper, target, NO_EDITS)
        library = _library(toolbox.parts(unit, target), folder)
        (comparer,) = compiling.result()
    return Injection({"CUDA_INJECTION64_PATH": str(library)}, comparer.code.image)


def _library(compiler_parts: tuple[str, ...], folder: Path) -> Path:
    tools = (Path(part) for part in compiler_parts if Path(part).name in ("nvcc", "ptxas"))
    toolkits = [root for tool in tools for root in (tool.parents[1], tool.resolve().parents[1])]
    roots = list(
        dict.fromkeys([*toolkits, *installs.own_cuda_roots(), *installs.cuda_wheel_folders()])
    )
    header, cupti = _cupti(roots)
    driver = [file for root in roots for at, _ in _LAYOUTS for file in root.glob(f"{at}/cuda.h")]
    includes = [f"-I{file.parent}" for file in (header, *driver[:1])]
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *(*_FLAGS, *includes, str(SOURCES / "inject.cpp")),
        *(str(cupti), "-Xlinker", "-rpath", "-Xlinker", str(cupti.parent), "-ldl"),
    ]
    sources = cache.contents_digest(map(str, sorted(SOURCES.iterdir())))
    library = cache.libraries_folder() / f"{cache.key(command, sources, cache.stamp(cupti))}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        draft = library.with_suffix(f".{folder.name}")
        done = Runner(_BUILD_SECONDS).run([*command, "-o", str(draft)], folder, {})
        if done.status:
            raise RegfixError(
                "cannot build the library that replays kernels, which needs C++17 and CUDA 12.4 "
                f"or later:\n{errors(done.output, done.status)}"
            )
        draft.replace(library)
    return library


def _cupti(roots: list[Path]) -> tuple[Path, Path]:
    for root in roots:
        for headers, libraries in _LAYOUTS:
            for header in root.glob(f"{headers}/cupti.h"):
                for library in sorted(root.glob(f"{libraries}/libcupti.so*")):
                    return header, library
    raise MissingCompilerError(
        "`regfix tune` needs CUPTI, which the CUDA toolkit here lacks; "
        "install it, or regfix's cuda extra (regfix[cuda])"
    )
