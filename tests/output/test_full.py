"""The words and the layout, on results that are written out here."""

import io
from dataclasses import replace
from pathlib import Path

import pytest

from regfix.engine.results import Change, KernelResult, Offer, Outcome
from regfix.gpu.architectures import parse_target
from regfix.gpu.occupancy import occupancy
from regfix.gpu.resources import Measurement, Resources
from regfix.output.concise import outcome_lines
from regfix.output.full import show_outcome
from regfix.output.screen import Screen
from regfix.output.table import show_report
from regfix.plan.patch import FilePatch
from regfix.search.verdict import Verdict
from regfix.source.edit import Replacement

FILE = Path("k.cpp")


def measured(arch, registers, name="relax(double*)", **figures):
    lanes = {"simd_width": 64} if arch.startswith("gfx") else {}
    resources = Resources(parse_target(arch), "_Z", name, registers, **lanes | figures)
    return Measurement(resources, occupancy(resources, 256), 256)


def kernel(*before, **details):
    return KernelResult("relax", FILE, 7, before, **details)


@pytest.fixture
def shown(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def show(how, *kernels, **details):
        how(Screen(stream := io.StringIO()), Outcome(list(kernels), **details))
        return stream.getvalue()

    return show


def test_many_instantiations_of_one_name_fold_into_the_worst(shown):
    instances = [measured("sm_90", registers) for registers in range(70, 130, 10)]
    text = shown(show_outcome, kernel(*instances, skipped="no rule reads it"))
    assert "relax, worst of 6" in text
    assert text.count("sm_90") == 1 and "120 registers" in text


def test_a_kernel_with_edits_and_an_offer(shown):
    power = Change("pow-integer", FILE, 9, "It calls the library.", "write `pow(x, 2)` out")
    marks = [
        Change("restrict", FILE, 7, "", f"mark `{name}`", f"nothing overlaps `{name}`")
        for name in "abc"
    ]
    offer = Offer(
        ("--unsafe-fixes",), Verdict.CONFIRMED, (power, *marks), (measured("gfx90a", 64),)
    )
    result = kernel(
        measured("gfx90a", 104, spill_bytes=16, scratch_bytes=80),
        after=(measured("gfx90a", 96),),
        verdict=Verdict.CONFIRMED,
        changes=(power,),
        offers=(offer,),
    )
    assert shown(show_outcome, result).splitlines() == [
        "k.cpp:7  relax  confirmed",
        "  gfx90a  104 → 96 VGPRs, 4 → 5 of 8 waves, 16 → 0 B spilled,",
        "          64 → 0 B in local arrays",
        "          still limited by VGPRs; 16 fewer gives 6 waves",
        "",
        "  pow-integer",
        "    line 9  write `pow(x, 2)` out",
        "            It calls the library.",
        "",
        "  with --unsafe-fixes  confirmed",
        "    gfx90a  104 → 64 VGPRs, 4 → 8 of 8 waves, 16 → 0 B spilled,",
        "            64 → 0 B in local arrays",
        "    restrict: mark `a`, `b` and `c` (line 7)",
        "    assumes: nothing overlaps `a`, `b` and `c`",
    ]


def test_each_vendor_has_its_own_words(shown):
    nvidia = measured("sm_90", 116, scratch_bytes=40, library_bytes=40)
    intel = measured("pvc", None, grf_mode=256, simd_width=16, compiler_waves=4)
    lines = list(outcome_lines(Outcome([kernel(nvidia, intel)])))
    assert lines == [
        "k.cpp:7: relax on sm_90: 116 registers, 16 of 64 warps, 40 B for the math library; "
        "limited by registers; 36 fewer gives 24 warps",
        "k.cpp:7: relax on pvc: GRF mode 256, SIMD 16, 4 of 8 threads; limited by GRF mode",
    ]
    assert "registers" not in shown(show_report, kernel(intel))


def test_a_report_of_templates_with_every_column_fits_80_columns(shown):
    heavy = {"agprs": 64, "sgprs": 90, "spill_bytes": 1200, "scratch_bytes": 2400}
    names = ["void relax<float>(float*)", "void relax<Lattice<double, 19> >(double*)"]
    instances = [measured("gfx90a", 128, name, shared_bytes=4096, **heavy) for name in names]
    text = shown(show_report, kernel(*instances))
    assert "relax<Lattice<double, 19> >" in text
    assert "1200 B in local arrays" in text
    assert "24 fewer → 3" in text
    assert max(map(len, text.splitlines())) <= 80


def test_kernels_under_no_pressure_become_a_count(shown):
    light = [replace(kernel(measured("sm_90", 16)), line=line) for line in range(20)]
    assert shown(show_outcome, *light) == "20 kernels are under no pressure.\n"


def test_the_users_text_stays_text(shown):
    source = b"a[i] = b[/red]; // :smile: \x1b[2J caf\xe9\r\n"
    patch = (FilePatch(Path("[bold].cu"), source, (Replacement(0, 1, b"c"),)),)
    text = shown(show_outcome, patch=patch)
    assert "--- [bold].cu" in text
    assert "+c[i] = b[/red]; // :smile: \N{REPLACEMENT CHARACTER}[2J café\n" in text
