"""Chooses the first candidate that builds for the target, and remembers the answer on disk."""

import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from regfix.errors import MissingCompilerError
from regfix.gpu.targets import Dialect, Target, Vendor
from regfix.project.unit import Unit
from regfix.system import cache
from regfix.system.process import Runner
from regfix.toolchains import flags
from regfix.toolchains.backends import backend
from regfix.toolchains.compiler import Candidate, Compiler, Family, Origin
from regfix.toolchains.find.compilers import candidates, how_to_get
from regfix.toolchains.job import Job, RefusedError, environment
from regfix.toolchains.views import View

# A failure may be mended by installing something that no stamp covers.
_FAILURE_LASTS_SECONDS = 3600

_KERNEL = 'extern "C" __global__ void probe(float* p) { p[threadIdx.x] = sinf(p[0]); }\n'
_SYCL_PROBE = """#include <sycl/sycl.hpp>
void probe(sycl::queue& q, float* p) {
  q.parallel_for(sycl::nd_range<1>(64, 64), [=](sycl::nd_item<1> i) { p[i.get_local_id(0)] = 1; });
}
"""
_VERSIONS = (
    (re.compile(r"Cuda compilation tools.* V([\d.]+)"), Family.NVCC, "nvcc"),
    (re.compile(r"oneAPI DPC\+\+/C\+\+ Compiler ([\d.]+)"), Family.CLANG, "icpx"),
    (re.compile(r"AMD clang version ([\d.]+)"), Family.CLANG, "AMD clang"),
    (re.compile(r"Cray clang version ([\d.]+)"), Family.CLANG, "Cray clang"),
    (re.compile(r"clang version:? ([\d.]+)"), Family.CLANG, "clang"),
)


class _UnfitError(Exception):
    """Why a candidate cannot build for a target."""


@dataclass
class _Probe:
    """What was learnt of a candidate, as far as it got."""

    made_at: float
    family: Family = Family.CLANG
    version: str = ""
    parts: list[str] = field(default_factory=list)
    identity: str = ""
    # Why it is unfit.
    reason: str = ""

    def compiler(self, candidate: Candidate) -> Compiler:
        family, parts = Family(self.family), tuple(self.parts)
        return Compiler(candidate, family, self.version, parts, self.identity)


def find_compiler(
    dialect: Dialect,
    target: Target,
    given: tuple[str, ...],
    toolchain_flags: tuple[str, ...],
    runner: Runner,
    *,
    afresh: bool = False,
) -> tuple[Compiler, list[str]]:
    """The compiler, and why each one that would have come before it was passed over."""
    reasons: dict[tuple[str, ...], str] = {}
    unproven = None
    for candidate in candidates(dialect, target.vendor, given):
        program = (cache.stamp(candidate.command[0]), shutil.which("gcc"), shutil.which("ocloc"))
        key = cache.key("compiler", candidate, dialect, target, toolchain_flags, program)
        probe = None if afresh else _load(key)
        if probe is None:
            probe = _probe(candidate, dialect, target, toolchain_flags, runner)
            cache.store(key, asdict(probe))
        if not probe.reason:
            reasons.pop(candidate.command, None)
            return probe.compiler(candidate), list(reasons.values())
        reasons.setdefault(candidate.command, f"{shlex.join(candidate.command)}: {probe.reason}")
        unproven = unproven or (probe.compiler(candidate) if probe.parts else None)
    # The user's own flags may supply what the probe lacked; if not, their file's error will say.
    if given and unproven and not afresh:
        return unproven, []
    job = f"{dialect.value.upper()} for {target.name}"
    if given and reasons:
        raise MissingCompilerError(f"cannot build {job} with {next(iter(reasons.values()))}")
    advice = f"no compiler builds {job}: {how_to_get(dialect, target.vendor)}"
    raise MissingCompilerError("\n  tried ".join([advice, *reasons.values()]))


def _load(key: str) -> _Probe | None:
    if (entry := cache.load(key)) is None:
        return None
    probe = _Probe(**entry)
    expired = probe.reason and not 0 <= time.time() - probe.made_at < _FAILURE_LASTS_SECONDS
    return None if expired or probe.identity != _identity(probe) else probe


def _identity(probe: _Probe) -> str:
    stamps = [(part, cache.stamp(part)) for part in probe.parts]
    return cache.digest(ascii([probe.version, stamps]).encode())


def _probe(
    candidate: Candidate, dialect: Dialect, target: Target, given: tuple[str, ...], runner: Runner
) -> _Probe:
    probe = _Probe(time.time())
    with tempfile.TemporaryDirectory(prefix="regfix-") as folder:
        source = Path(folder, "probe.cpp")
        source.write_text(_probe_source(dialect, target))
        unit = Unit(source, dialect, source.parent)
        try:
            probe.family, probe.version = _identify(candidate, unit, target, runner)
            view = View(str(source), tuple(flags.for_family(given, probe.family)))
            compiler = probe.compiler(candidate)
            job = Job(compiler, unit, target, view, source.parent, runner, launched=False)
            probe.parts = _dry_run(job)
            _prove(replace(job, compiler=probe.compiler(candidate)))
        except _UnfitError as error:
            probe.reason = str(error)
        except RefusedError as error:
            probe.reason = str(error).splitlines()[1].strip()
    probe.identity = _identity(probe)
    return probe


def _probe_source(dialect: Dialect, target: Target) -> str:
    if dialect is Dialect.SYCL:
        return _SYCL_PROBE
    return f"#include <hip/hip_runtime.h>\n{_KERNEL}" if target.vendor is Vendor.AMD else _KERNEL


def _identify(
    candidate: Candidate, unit: Unit, target: Target, runner: Runner
) -> tuple[Family, str]:
    variables = environment(candidate, target, unit.directory)
    said = runner.run([*candidate.command, "--version"], unit.directory, variables).output
    fits_nvcc = target.vendor is Vendor.NVIDIA and unit.dialect is not Dialect.SYCL
    for pattern, family, name in _VERSIONS:
        if found := pattern.search(said):
            if family is Family.NVCC and not fits_nvcc:
                raise _UnfitError("it is nvcc")
            return family, f"{name} {found[1]}"
    first_line = next(iter(said.strip().splitlines()), "nothing")
    raise _UnfitError(f"it is neither nvcc nor a clang; to --version it says: {first_line}")


def _dry_run(job: Job) -> list[str]:
    """The compiler's parts. A dry run also shows an unknown target or missing device libraries."""
    vendor = backend(job.unit.dialect, job.target)
    dry_run = "--dryrun" if job.compiler.family is Family.NVCC else "-###"
    plan = job.run(vendor.command(job, *vendor.WHOLE_BUILD, "-o", job.file("probe.o"), dry_run))
    # An older clang's dry run reports errors and still succeeds.
    if error := re.search(r"^\S+: error: .*", plan, re.MULTILINE):
        raise _UnfitError(error[0])
    return list(dict.fromkeys(_parts(job, plan)))


def _prove(job: Job) -> None:
    """Builds a kernel, where a failure would lead to another candidate."""
    origin = job.compiler.candidate.origin
    may_borrow = origin is Origin.GIVEN and job.compiler.family is Family.CLANG
    vendor = backend(job.unit.dialect, job.target)
    if (origin is Origin.SYSTEM or may_borrow) and not vendor.build(job):
        raise _UnfitError("it reports no kernel for a probe")


def _parts(job: Job, plan: str) -> Iterator[str]:
    named = re.findall(r'"(/[^"]+)"', plan)
    for folder in re.findall(r"^#\$ _HERE_=(.*)", plan, re.MULTILINE):
        named += [f"{folder}/{name}" for name in ("nvcc", "ptxas", "../nvvm/bin/cicc")]
        named += filter(None, [shutil.which("gcc")])
    for name in [job.compiler.candidate.command[0], *named]:
        if Path(name).is_file() and not name.startswith(f"{job.scratch}{os.sep}"):
            yield name
