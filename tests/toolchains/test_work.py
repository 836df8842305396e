"""The work that is read out of real machine code."""

import re
import subprocess
from pathlib import Path

import pytest
from support.builds import nvcc
from support.command import HIP
from support.toolbox import bench, write

from regfix.toolchains.elf import functions_beside, sections
from regfix.toolchains.loops import UNKNOWN_TRIPS
from regfix.toolchains.nvidia import sass

SOURCE = Path(__file__).parents[1] / "fixtures/toolchains/work.cu"
NVIDIA = ["sm_75", "sm_86", "sm_90", "sm_120"]


@pytest.fixture(scope="module", params=[*NVIDIA, "gfx90a", "gfx942", "gfx1100", "gfx1201"])
def work(request, tmp_path_factory):
    name, header = ("work.cu", "") if request.param in NVIDIA else ("work.hip", HIP)
    path = write(tmp_path_factory.mktemp("work") / name, header + SOURCE.read_text())
    return {name: each.work for name, each in bench(path, request.param).measure().items()}


def test_loads_in_flight_together_share_a_wait(work):
    together, chased = work["together"], work["chased"]
    assert (together.loads, together.stores, together.arithmetic) == (6, 1, 5)
    assert (together.waits, chased.loads, chased.waits) == (1, 6, 6)


def test_known_trips_multiply(work):
    loads = [work[name].loads for name in ("counted", "counted_by_four", "nested", "calling")]
    assert loads == [97, 1000, 700, 100]
    assert work["nested"].stores == 10
    assert work["counted"].guessed_loops == 0


def test_the_guess_of_unknown_trips_allows_for_unrolling(work):
    rolled, unrolled = work["open_ended"], work["open_ended_by_four"]
    assert (rolled.loads, rolled.guessed_loops) == (UNKNOWN_TRIPS, 1)
    # On Blackwell the loop for what is left over is not recognised, and counts in full.
    assert unrolled.loads in (UNKNOWN_TRIPS + 2, 2 * UNKNOWN_TRIPS)
    assert unrolled.waits < unrolled.loads * 0.7 and rolled.waits == rolled.loads


def test_scratch_counts_by_its_loop(work):
    once, looped = work["array_once"], work["array_in_loop"]
    assert (once.has_scratch_in_loop, looped.has_scratch_in_loop) == (False, True)
    assert once.scratch <= 101 and 500 < looped.scratch <= 600


def test_every_case_of_a_switch_counts_and_recursion_ends(work):
    assert work["choosing"].loads >= 8
    assert 0 < work["recursive"].instructions < 10_000


@pytest.mark.parametrize("arch", NVIDIA)
def test_paths_for_rare_arguments_and_diverged_warps_do_not_count(tmp_path, arch):
    kernels = bench(write(tmp_path / "work.cu", SOURCE.read_text()), arch).measure()
    wave = kernels["wave"]
    assert (wave.work.loads, wave.work.scratch) == (1, 0)
    assert wave.work.instructions < wave.code_bytes / sass.INSTRUCTION_BYTES / 3
    assert kernels["exchanging"].work.arithmetic == UNKNOWN_TRIPS


def test_relocatable_code_counts_its_callees(tmp_path):
    path = write(tmp_path / "work.cu", SOURCE.read_text())
    assert bench(path, "sm_90", flags=("-rdc=true",)).measure()["calling"].work.loads == 2


def test_the_cache_keeps_it(tmp_path, commands):
    path = write(tmp_path / "work.cu", SOURCE.read_text())
    first = bench(path, "sm_90").measure()
    commands.clear()
    assert bench(path, "sm_90").measure() == first and not commands


@pytest.mark.parametrize("arch", [*NVIDIA, "sm_100"])
def test_the_decoder_agrees_with_nvdisasm(tmp_path, arch):
    cubin, disassembler = tmp_path / "work.cubin", Path(nvcc()[0]).with_name("nvdisasm")
    subprocess.run([*nvcc(), f"-arch={arch}", "-cubin", SOURCE, "-o", cubin], check=True)
    listing = subprocess.check_output([disassembler, "-c", cubin], text=True)
    parts, compared = sections(cubin.read_bytes()), 0
    kinds = {"LDG": "loads", "STG": "stores", "LDL": "scratch", "STL": "scratch"}
    kinds |= {"FFMA": "arithmetic", "IMAD": None, "LDC": None}
    for symbol, text in re.findall(
        r"^\.text\.(\w+):(.*?)(?=^\t\.section|\Z)", listing, re.M | re.S
    ):
        code = sass.decode(
            [parts[f".text.{symbol}"]], functions_beside(parts)[symbol], int(arch[3:])
        )
        labels = dict(re.findall(r"^(\.L\w+):(?=(?:\n\S+:|\n\t.*)*\s+/\*(\w+)\*/)", text, re.M))
        for offset, opcode, rest in re.findall(r"/\*(\w+)\*/ +(?:@\S+ +)?([A-Z\d]+)(.*);", text):
            at = int(offset, 16) // sass.INSTRUCTION_BYTES
            assert code.kinds.get(at) == kinds.get(opcode, code.kinds.get(at))
            if opcode == "BRA" and not rest.startswith(".DIV"):
                target = labels[re.search(r"\.L\w+", rest)[0]]
                assert code.branches[at].targets == (int(target, 16) // sass.INSTRUCTION_BYTES,)
                compared += 1
    assert compared > 30
