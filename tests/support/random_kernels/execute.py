"""Runs many versions of each kernel's device code under its one host program, in one compile."""

import re
from pathlib import Path

from support.cpu import CpuError, Run, parse_runs, run_on_cpu
from support.random_kernels.host import FORWARDED
from support.random_kernels.program import PRELUDE

HARNESS = Path(__file__).with_name("harness.h")
FLAGS = (
    *("-O0", "-fwrapv", "-fno-builtin", "-fno-exceptions", "-fno-rtti", "-DLATE_OPTION"),
    *("-fsanitize=bounds", "-fsanitize-undefined-trap-on-error"),
)
DOES_NOT_COMPILE = 125

_ERROR = re.compile(r"^(version_\d+_\d+):\d+:\d+: error: (.*)", re.M)
_HINT = re.compile(
    r"^ *#pragma unroll.*\n|\b__(?:restrict|noinline)__ |\bGRID_CONSTANT "
    r"|^#if(?:def | defined\()__(?:CUDA_ARCH|HIP_DEVICE_COMPILE|AMDGCN|gfx90a|NVCC)__[^|\n]*\n"
    r"[^#]*#endif\n|, \d+(?=\) kernel_|\)\n#endif)",
    re.M,
)
_HIDING = re.compile(r'^#if defined.*\n *asm volatile\("" (.*)\);\n([^#]*)#endif\n', re.M)
_OPERAND = re.compile(r'"\+(\w)"\(([^)]*)\)')


def unguarded(text):
    """Has the CPU run what stands with a hiding `asm`, and check and store each of its operands."""

    def opened(match):
        checks = (
            f"static_assert(fits_constraint<decltype(+{name})>('{letter}')); {name} = +{name};\n"
            for letter, name in _OPERAND.findall(match[1])
        )
        return "".join(checks) + match[2]

    return _HIDING.sub(opened, text)


def overlapping(run):
    """The parameters that shared their memory with a written one in some launch."""
    return set(re.findall(r"<(\w+)>", run.stdout))


def execute(versions, hip):
    """For each case, a `Run` of each of its versions.

    Compiling is most of the cost, so versions that differ only in hints to the GPU share one.
    """
    plain = {case: [_HINT.sub("", unguarded(text)) for text in versions[case]] for case in versions}
    distinct = {case: list(dict.fromkeys(texts)) for case, texts in plain.items()}
    runs = _execute(distinct, hip)
    return {case: [runs[case][distinct[case].index(text)] for text in plain[case]] for case in runs}


def _execute(versions, hip):
    runs = {}
    while True:
        names = [name for case in versions for name in _named(case, versions) if name not in runs]
        try:
            output = run_on_cpu(_program(versions, names, hip), FLAGS)
        except CpuError as error:
            if not (errors := _ERROR.findall(error.output)):
                raise
            runs |= {name: Run(DOES_NOT_COMPILE, message) for name, message in reversed(errors)}
        else:
            runs |= dict(zip(names, parse_runs(output), strict=True))
            return {case: [runs[name] for name in _named(case, versions)] for case in versions}


def _named(case, versions):
    return {f"version_{case.seed}_{index}": text for index, text in enumerate(versions[case])}


def _program(versions, names, hip):
    parts = ["#include <hip/hip_runtime.h>" * hip, PRELUDE, HARNESS.read_text()]
    wanted = set(names)
    for case in versions:
        # The host code launches a stand-in, which calls the version that is being run.
        constants = "".join(re.findall(r"(?m)^constexpr int BLOCK.*\n", case.device))
        parts += [
            f'#line 1 "host"\n{constants}void (*chosen_{case.seed})({case.parameters});',
            f"void {case.kernel}({case.parameters}) {{ report_overlaps(a, b, out, aux); "
            f"chosen_{case.seed}({FORWARDED}); }}",
            case.host,
        ]
        parts += [
            f'#line 1 "{name}"\nnamespace {name} {{\n{device}'
            f"int main(int, char **) {{ chosen_{case.seed} = {case.kernel}; run_{case.seed}(); "
            "return 0; }\n}"
            for name, device in _named(case, versions).items()
            if name in wanted
        ]
    mains = ", ".join(f"{name}::main" for name in names)
    parts.append(
        f'#line 1 "main"\nint (*const programs[])(int, char **) = {{{mains}}};\n'
        f"int main() {{ return emulator::run_programs(programs, {len(names)}, 0, nullptr); }}"
    )
    return "\n".join(parts)
