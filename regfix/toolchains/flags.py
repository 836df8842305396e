"""The user's flags, in the spelling of the compiler that measures and without what hinders it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from regfix.project.command import options
from regfix.toolchains.compiler import Family

Option = tuple[str, str | None]

# Where the toolchain's own files are: a probe needs these, and no other of the user's flags.
_TOOLCHAIN = re.compile(
    r"--(rocm|hip|cuda|rocm-device-lib|ptxas)-path|--hip-device-lib|--gcc-|--sysroot|-ccbin"
    r"|--?allow-unsupported-compiler|-nogpu(lib|inc)|--no-default-config"
)
# Warnings must not fail a variant; the rest would move, hide or postpone the machine code.
_HINDERING = re.compile(
    r"-Werror|-pedantic-errors|-Wfatal-errors|-f(no-)?(color-diagnostics|diagnostics-color)"
    r"|--?save-temps|-f(offload-)?lto|--?dlto|--dlink-time-opt|-emit-llvm|-fsyntax-only"
    r"|--hip-link|--(cuda|offload)-host-only|-l(?!ineinfo)|-L|-Wl,|-Xlinker|-shared$|-Rpass|--offload-compress"
)
_NVCC_WERROR = re.compile(
    r"--Werror|-Werror=(all-warn|cross-execution|default-stream|missing-launch|ext-lambda)"
)
_SEPARATE_VALUE = {"-Werror", "--Werror", "-D", "-U", "-rdc", "-maxrregcount", "--maxrregcount"}
_SEPARATE_VALUE |= {"--relocatable-device-code", "-std", "--std", "-l", "-L"}
_RDC = re.compile(r"-fgpu-rdc|-fcuda-rdc|(-rdc|--relocatable-device-code)=true|-dc|--device-c")
_NO_RDC = re.compile(r"-fno-gpu-rdc|-fno-cuda-rdc|(-rdc|--relocatable-device-code)=false")

_NVCC_TO_CLANG = {
    "--use_fast_math": "-ffast-math",
    "-use_fast_math": "-ffast-math",
    "--fmad=false": "-ffp-contract=off",
    "-fmad=false": "-ffp-contract=off",
    "-lineinfo": "-gline-tables-only",
}
_CLANG_TO_NVCC = {"-ffast-math": "--use_fast_math", "-ffp-contract=off": "--fmad=false"}
_NVCC_ONLY = re.compile(
    r"--?(expt-|extended-lambda|forward-unknown|allow-unsupported|generate-line-info|diag-)"
    r"|-Xcompiler|--compiler-options|-Xcudafe|-ccbin|-Wno-deprecated-gpu-targets|-rdc"
)
_CLANG_ONLY = re.compile(
    r"--(rocm|hip|cuda|gcc|offload)-|-f(no-)?(gpu|hip|cuda)-|-munsafe-fp-atomics|-mllvm|-Xclang"
    r"|-D__HIP_(PLATFORM_AMD|PLATFORM_HCC|ROCclr)__"
)
# nvcc_wrapper keeps these from nvcc, whose generated code is not pedantic.
_NOT_FOR_NVCC = re.compile(
    r"-W?pedantic$|-ansi$|-Woverloaded-virtual$|--remove-duplicate-link-files|--replace-pragma-ident"
)


def for_family(flags: Sequence[str], family: Family) -> list[str]:
    spell = _for_nvcc if family is Family.NVCC else _for_clang
    kept = [
        (name, value)
        for name, value in _options(flags)
        if not (_HINDERING.match(name.replace("--Werror", "-Werror")) or _is_rdc_switch(name))
    ]
    return list(_words(spell(*option) for option in kept))


def with_warnings(flags: Sequence[str], family: Family) -> list[str]:
    """As `for_family`, but the build's warnings all show, and none ends the compile."""
    kept = [(name, _demoted(value)) for name, value in _options(flags)]
    words = _words((_demoted(name) or "", value) for name, value in kept if value != "")
    return for_family(list(words), family)


def toolchain_flags(flags: Sequence[str]) -> tuple[str, ...]:
    return tuple(_words(option for option in _options(flags) if _TOOLCHAIN.match(option[0])))


def is_unoptimised(flags: Sequence[str], family: Family) -> bool:
    if family is Family.NVCC:
        return "-G" in flags or "--device-debug" in flags
    return [flag for flag in flags if re.fullmatch(r"-O\w*", flag)][-1:] == ["-O0"]


def ptxas_flags(flags: Sequence[str]) -> list[str]:
    """What a clang command line passes on to ptxas."""
    return [value for name, value in _options(flags) if name == "-Xcuda-ptxas" and value]


def _demoted(word: str | None) -> str | None:
    """`-Werror=shadow` also turns that warning on. nvcc's own kinds are on already."""
    if word is None or _NVCC_WERROR.match(word):
        return word
    word = word.replace("-Werror=", "-W").replace("-pedantic-errors", "-pedantic")
    return re.sub(r"[, ]-Werror(?![\w-])|(?<![\w=-])-Werror(?![\w-])[, ]?", "", word)


def _is_rdc_switch(name: str) -> bool:
    return bool(_RDC.fullmatch(name) or _NO_RDC.fullmatch(name))


def _options(flags: Sequence[str]) -> Iterator[Option]:
    """As `options`, with `-D X` and `-std c++17` joined into one word."""
    stream = options(flags)
    for name, value in stream:
        if name in _SEPARATE_VALUE and not (name == "-Werror" and _is_gcc_werror(flags)):
            joint = "" if len(name) == 2 else "="
            name += joint + next(stream, ("", None))[0]
        yield name, value


def _is_gcc_werror(flags: Sequence[str]) -> bool:
    """nvcc's -Werror takes a value, and gcc's does not."""
    following = flags[flags.index("-Werror") + 1 :]
    return not following or following[0].startswith("-")


def _words(pairs: Iterable[Option]) -> Iterator[str]:
    for name, value in pairs:
        if value is None:
            yield from filter(None, [name])
        elif name == "-I":
            yield name + value
        elif name.startswith(("--", "-fsycl")):
            yield f"{name}={value}"
        else:
            yield from (name, value)


def _for_clang(name: str, value: str | None) -> Option:
    if _NVCC_ONLY.match(name):
        return "", None
    if name in ("-Xptxas", "--ptxas-options"):
        return "-Xcuda-ptxas", value
    if name.lstrip("-").startswith("maxrregcount="):
        return "-Xcuda-ptxas", f"--{name.lstrip('-')}"
    return _NVCC_TO_CLANG.get(name, name), value


def _for_nvcc(name: str, value: str | None) -> Option:
    if _CLANG_ONLY.match(name) or _NOT_FOR_NVCC.match(name):
        return "", None
    if name == "-Xcuda-ptxas":
        return "-Xptxas", value
    if name in ("-Xcompiler", "--compiler-options") and value:
        return name, re.sub(r"-Werror[^\s,]*", "-w", value)
    if name in ("-iquote", "-idirafter"):
        return "-I" if name == "-iquote" else "-isystem", value
    return _CLANG_TO_NVCC.get(name, name).replace("-std=gnu++", "-std=c++"), value
