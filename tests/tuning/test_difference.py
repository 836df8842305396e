"""The kernel that compares memory runs only on a GPU; here its arithmetic runs on the CPU."""

import ctypes
import math
import random
import struct
import subprocess

import pytest

from regfix.replay.difference import Element, Sums, declared_element, relative_norm
from regfix.replay.nvidia.library import SOURCES

ON_CPU = """
#include <cmath>
#include <cstring>
#define __device__
using std::fabs, std::isnan;
template <class To, class From> To as(From bits) { To x; memcpy(&x, &bits, sizeof x); return x; }
#define __uint_as_float as<float>
#define __longlong_as_double as<double>
#include "sums.h"
extern "C" void add_all(double *sums, const Word *got, const Word *wanted, int count) {
    for (int at = 0; at < count; at++) add_word(sums, got[at], wanted[at]);
}
"""
COUNT = 2048
NUMBERS = [random.Random(at).uniform(-5, 5) for at in range(COUNT)]
INDICES = list(range(-8, COUNT - 8))


@pytest.fixture(scope="module")
def norm(tmp_path_factory):
    library = tmp_path_factory.mktemp("sums") / "sums.so"
    command = ["c++", "-std=c++17", "-shared", "-fPIC", f"-I{SOURCES}", "-xc++", "-", "-o", library]
    subprocess.run(command, input=ON_CPU, text=True, check=True)

    def between(form, got, wanted, declared=None):
        sums = (ctypes.c_double * len(Sums._fields))()
        got, wanted = (
            struct.pack(form * (len(each) // len(form)), *each) for each in (got, wanted)
        )
        ctypes.CDLL(str(library)).add_all(sums, got, wanted, len(got) // 8)
        return relative_norm(Sums(*sums), declared)

    return between


def with_one(values, at, value):
    return [*values[:at], value, *values[at + 1 :]]


@pytest.mark.parametrize(
    ("form", "declared", "error"),
    [
        ("f", Element.SINGLE, 1e-6),
        ("f", None, 1e-6),
        ("d", Element.DOUBLE, 1e-12),
        ("d", None, 1e-12),
    ],
)
def test_rounding_is_small_whether_or_not_the_type_is_known(norm, form, declared, error):
    found = norm(form, [each * (1 + error) for each in NUMBERS], NUMBERS, declared)
    assert found == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize("form", ["f", "d"])
@pytest.mark.parametrize("at", [100, 101])
@pytest.mark.parametrize("value", [77.0, math.nan, math.inf])
def test_one_wrong_number_shows(norm, form, at, value):
    assert norm(form, with_one(NUMBERS, at, value), NUMBERS) > 0.01


def test_a_sentinel_does_not_drown_an_error(norm):
    wanted = with_one(NUMBERS, 5, 3.4e38)
    assert norm("f", with_one(wanted, 9, 77.0), wanted) > 0.01


@pytest.mark.parametrize("declared", [Element.INTEGER, None])
@pytest.mark.parametrize("at", [2, 2000])
def test_an_integer_that_is_one_off_is_wholly_wrong(norm, declared, at):
    assert norm("i", with_one(INDICES, at, INDICES[at] + 1), INDICES, declared) > 0.01


def test_so_is_one_among_floats_and_one_bit_of_a_hash(norm):
    mixed = [each for pair in zip(INDICES, NUMBERS, strict=True) for each in pair]
    assert norm("if", with_one(mixed, 2000, mixed[2000] + 1), mixed) > 0.01
    hashes = [random.Random(at).getrandbits(32) for at in range(COUNT)]
    assert norm("I", with_one(hashes, 10, hashes[10] ^ 1), hashes) > 0.01


def test_the_sign_of_zero_and_equal_nans_are_no_difference(norm):
    wanted = [0.0, math.nan, *NUMBERS]
    assert norm("f", [-0.0, math.nan, *NUMBERS], wanted) == 0


@pytest.mark.parametrize(
    ("parameter", "element"),
    [
        ("float const*", Element.SINGLE),
        ("double2*", Element.DOUBLE),
        ("unsigned long long volatile*", Element.INTEGER),
        ("uchar4*", Element.INTEGER),
        *((other, None) for other in ("float**", "floaty*", "void*", "float", "interval*")),
    ],
)
def test_declared_elements(parameter, element):
    assert declared_element(parameter) is element
