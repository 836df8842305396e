"""Figures in each vendor's own words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from regfix.engine.results import KernelResult, SpeedUp
from regfix.gpu.resources import Limiter, Measurement, Resources, ScratchLine
from regfix.gpu.targets import Vendor
from regfix.toolchains.signature import parse_signature

_MOST_ALIKE = 4
_QUOTED = re.compile(r"`[^`]*`")
# Of neighbouring lines. JSON leaves none out.
_MOST_RUNS = 8


@dataclass(frozen=True)
class Terms:
    registers: str
    waves: str
    scratch: str
    shared: str
    block: str


TERMS = {
    Vendor.AMD: Terms("VGPRs", "waves", "scratch", "LDS", "block"),
    Vendor.NVIDIA: Terms("registers", "warps", "stack", "shared", "block"),
    Vendor.INTEL: Terms("registers", "threads", "scratch", "SLM", "work-group"),
}


@dataclass(frozen=True)
class Figure:
    """Such as `104 → 96 VGPRs`."""

    before: float
    after: float
    # Holds `{}` where the numbers go.
    form: str
    # 1 where more is better, -1 where less is, 0 where it is only a mode.
    sense: int = -1

    @property
    def gain(self) -> float:
        return (self.after - self.before) * self.sense

    def text(self, arrow: str = "→") -> str:
        change = "" if self.after == self.before else f" {arrow} {number(self.after)}"
        return self.form.format(number(self.before) + change)


def number(value: float) -> str:
    return str(int(value)) if value == int(value) else f"{value:g}"


def count(amount: int, noun: str) -> str:
    return f"{amount} {noun}" if amount == 1 else f"{amount} {noun}{'e' * noun.endswith('x')}s"


def speed_up(gain: SpeedUp, subject: str = "--bench") -> str:
    spread = f"{gain.low:.3f} to {gain.high:.3f} at 95% confidence, {gain.runs} runs each"
    return f"{subject} ran {gain.ratio:.3f} times as fast ({spread})"


def pattern(sentence: str) -> str:
    """The sentence without its first `quoted name`."""
    return _QUOTED.sub("``", sentence, count=1)


def folded(sentences: Iterable[str]) -> list[str]:
    """Sentences that differ only in their first `quoted name` become one, with a list."""
    names: dict[str, list[str]] = {}
    for sentence in dict.fromkeys(sentences):
        names.setdefault(pattern(sentence), []).extend(_QUOTED.findall(sentence)[:1])
    return [form.replace("``", _listed(quoted), 1) for form, quoted in names.items()]


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def array_bytes(resources: Resources) -> int:
    """The scratch that is neither spills nor the math library's: local arrays and call frames."""
    return max(resources.scratch_bytes - resources.library_bytes - resources.spill_bytes, 0)


def figures(before: Measurement, after: Measurement | None = None) -> list[Figure]:
    """What there is to say about a kernel on one target, leaving out what is zero."""
    after = after or before
    old, new = before.resources, after.resources
    terms = TERMS[old.target.vendor]
    intel = old.target.vendor is Vendor.INTEL
    occupancy = f"{{}} of {before.occupancy.max_waves} {terms.waves}"
    dynamic = old.dynamic_shared_bytes or 0
    found = [
        Figure(old.grf_mode or 0, new.grf_mode or 0, "GRF mode {}", 0),
        Figure(old.simd_width * intel, new.simd_width * intel, "SIMD {}", 0),
        Figure(old.registers or 0, new.registers or 0, "{} " + terms.registers),
        Figure(old.agprs, new.agprs, "{} AGPRs"),
        Figure(old.sgprs, new.sgprs, "{} SGPRs", 0),
        Figure(before.occupancy.waves, after.occupancy.waves, occupancy, 1),
        Figure(old.spill_bytes, new.spill_bytes, "{} B spilled"),
        Figure(old.sgpr_spills, new.sgpr_spills, "{} SGPRs spilled"),
        Figure(array_bytes(old), array_bytes(new), "{} B in local arrays"),
        Figure(old.library_bytes, new.library_bytes, "{} B for the math library"),
        Figure(old.shared_bytes, new.shared_bytes, "{} B " + terms.shared, 0),
        Figure(dynamic, dynamic, "{} B dynamic " + terms.shared, 0),
    ]
    # The size of the code matters where it is the whole gain, or has grown by much.
    eased = after.occupancy.waves > before.occupancy.waves or new.scratch_bytes < old.scratch_bytes
    grown = new.code_bytes > 1.1 * old.code_bytes
    if old.code_bytes and 0 != new.code_bytes != old.code_bytes and (grown or not eased):
        found.append(Figure(old.code_bytes, new.code_bytes, "{} B of code"))
    return [figure for figure in found if figure.before or figure.after or figure.sense > 0]


def scratch_use(kernel: KernelResult, resources: Resources) -> str | None:
    """Such as `spills are accessed in a loop, on lines 12-14 and 20`."""
    held = {"spills": resources.spill_bytes, "local arrays": array_bytes(resources)}
    if not (resources.work and resources.work.scratch and any(held.values())):
        return None
    subject = " and ".join(name for name in held if held[name]) + " are accessed"
    inside, outside = (
        _lines(kernel, [each for each in resources.scratch_lines or () if each.in_loop is looped])
        for looped in (True, False)
    )
    if not resources.work.has_scratch_in_loop:
        return f"{subject} outside any loop{outside}"
    return f"{subject} in a loop{inside}" + f"; and outside loops{outside}" * bool(outside)


def _lines(kernel: KernelResult, lines: Sequence[ScratchLine]) -> str:
    runs: list[list[ScratchLine]] = []
    for each in lines:
        if runs and (each.file, each.line - 1) == runs[-1][-1][:2]:
            runs[-1].append(each)
        else:
            runs.append([each])
    named = [
        f"{Path(first.file).name}:" * (Path(first.file) != kernel.path)
        + "-".join(str(each.line) for each in (first, *rest[-1:]))
        for first, *rest in runs[:_MOST_RUNS]
    ]
    named += [f"{more} more"] if (more := sum(map(len, runs[_MOST_RUNS:]))) else []
    return f", on line{'s' * (len(lines) > 1)} {_listed(named)}" if lines else ""


def limiter(measurement: Measurement) -> str:
    terms = TERMS[measurement.resources.target.vendor]
    own = {
        Limiter.REGISTERS: terms.registers,
        Limiter.SHARED: "shared memory" if terms.shared == "shared" else terms.shared,
        Limiter.BLOCK_SIZE: f"{terms.block} size",
    }
    return own.get(measurement.occupancy.limiter, measurement.occupancy.limiter.value)


def next_step(measurement: Measurement, gives: str = "gives") -> str | None:
    occupancy = measurement.occupancy
    if occupancy.shed is None or occupancy.next_waves is None:
        return None
    return f"{occupancy.shed} fewer {gives} {number(occupancy.next_waves)}"


def limit(measurement: Measurement) -> str | None:
    """Such as `limited by VGPRs; 8 fewer gives 5 waves`."""
    if measurement.occupancy.limiter is Limiter.NONE:
        return None
    step, waves = next_step(measurement), TERMS[measurement.resources.target.vendor].waves
    return f"limited by {limiter(measurement)}" + (f"; {step} {waves}" if step else "")


def brief_limit(measurement: Measurement, joint: str, gives: str) -> str:
    """For a table's cell, such as `VGPRs: 8 fewer gives 5`."""
    if measurement.occupancy.limiter is Limiter.NONE:
        return ""
    return joint.join(filter(None, [limiter(measurement), next_step(measurement, gives)]))


def short_name(demangled: str) -> str:
    """Without the parameters, which can fill several lines."""
    signature = parse_signature(demangled)
    if not signature.parameters or "{" in demangled:
        return demangled
    return "::".join(signature.qualified) + signature.template_arguments


def title(kernel: KernelResult) -> str:
    details = ", ".join(filter(None, (kernel.tag, kernel.policy)))
    return f"{kernel.name} ({details})" if details else kernel.name


def instance_name(kernel: KernelResult, measurement: Measurement) -> str:
    """The kernel's name, with the template arguments of this one instantiation."""
    if kernel.is_layered:
        return title(kernel)
    name = measurement.resources.name
    start = name.find(kernel.name.rpartition("::")[2] + "<")
    if start < 0:
        return kernel.name
    start = name.index("<", start)
    depth = 0
    for at in range(start, len(name)):
        depth += (name[at] == "<") - (name[at] == ">")
        if not depth:
            return kernel.name + name[start : at + 1]
    return kernel.name


def rows(
    kernel: KernelResult, after: tuple[Measurement, ...] = ()
) -> list[tuple[str, Measurement, Measurement | None]]:
    """Each with its name. A layer's instantiations, and many of one name, fold into the worst."""
    named = [(instance_name(kernel, b or a), a, b) for a, b in pairs(kernel.before, after)]
    alike = Counter((name, old.resources.target) for name, old, _ in named)
    if not kernel.is_layered and max(alike.values(), default=0) <= _MOST_ALIKE:
        return named
    counts = Counter(each.resources.target for each in kernel.before)
    return [
        (title(kernel) + f", worst of {folded}" * (folded > 1), old, new)
        for old, new in worst_pairs(kernel.before, after)
        for folded in [counts[old.resources.target]]
    ]


def library_counts(kernels: Iterable[KernelResult]) -> list[str]:
    """Of the kernels that are only counted."""
    symbols: dict[str, set[str]] = defaultdict(set)
    for kernel in kernels:
        if kernel.counted_as:
            symbols[kernel.counted_as].update(each.resources.symbol for each in kernel.before)
    return [f"{name} adds {count(len(own), 'kernel')} of its own." for name, own in symbols.items()]


def worst_pairs(
    before: tuple[Measurement, ...], after: tuple[Measurement, ...]
) -> list[tuple[Measurement, Measurement | None]]:
    """For each target, the instantiation under most pressure."""
    ordered = sorted(pairs(before, after), key=lambda pair: pair[0].severity)
    worst = {old.resources.target: (old, new) for old, new in ordered}
    return [worst[target] for target in dict.fromkeys(each.resources.target for each in before)]


def pairs(
    before: tuple[Measurement, ...], after: tuple[Measurement, ...]
) -> Iterator[tuple[Measurement, Measurement | None]]:
    return zip(before, after or [None] * len(before), strict=False)
