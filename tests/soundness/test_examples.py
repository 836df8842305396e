"""The examples compute what they say, alike in both dialects."""

from pathlib import Path

from support.cpu import run_many_on_cpu

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_lattice_boltzmann_moves_the_fluid_and_conserves_its_mass():
    outputs = run_many_on_cpu([EXAMPLES / "lbm.cu", EXAMPLES / "lbm.cpp"], ["-O0"], ["8", "30"])
    for output in outputs:
        assert output.splitlines()[:2] == ["kinetic energy: 1.612407959e-11", "mass conserved"]
