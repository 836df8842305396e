import pytest
from support.expressions import Rewrite

PROVEN = {
    "for (size_t i = 0; i < 4; i++) y += p[2 * i + 1]; return y;": "unsigned i",
    "const long k = n & 3; return *(p + k);": "const int k",
    "size_t t = threadIdx.x; size_t k = t * 4 + 1; return p[k % 8];": "unsigned t",
    "size_t all = n; size_t t = threadIdx.x; return all + p[(t * all) % 8];": "unsigned t",
}
UNPROVEN = [
    "size_t k = n; return p[k % 8];",
    "size_t t = threadIdx.x + 5; return p[t * 1000000000 % 7];",
    "size_t t = threadIdx.x; return p[(t - 1) % 7];",
    "size_t t = threadIdx.x; return p[(t * LOOSE) % 7];",
    "size_t t = threadIdx.x; t -= 1; return p[t % 7];",
    "for (long i = 0; i < 4; i++) { y += p[i % 8]; i += 3000000000L * n; } return y;",
    "size_t t = threadIdx.x; return t > n - 1 ? p[t] : 0;",
]
NOT_INDICES = [
    "unsigned long h = 5; h *= n; return h;",
    "size_t k = 1; return p[(k << 40) % 7];",
    "long k = 1; long *q = &k; *q = 2; return p[k];",
    "size_t k = 1, bytes = 8; return p[k] * bytes;",
]


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    preamble, bodies = "#define LOOSE 4 - 3\n", [*PROVEN, *UNPROVEN]
    return Rewrite("narrow-index", tmp_path_factory.mktemp("cuda"), preamble, bodies)


@pytest.mark.parametrize("body", PROVEN)
def test_narrows_what_is_proven_to_fit(cuda, body):
    assert PROVEN[body] in cuda.bodies[body]


def test_the_rest_is_unsafe(cuda):
    assert [cuda.bodies[body] for body in UNPROVEN] == UNPROVEN
    assert sum(bool(fix.assumption) for fix in cuda.found.fixes) == len(UNPROVEN)


def test_results_are_equal(cuda):
    before, after = cuda.results()
    assert before == after


def test_leaves_other_numbers_alone(tmp_path):
    assert not Rewrite("narrow-index", tmp_path, "", NOT_INDICES).found.findings


DIVISIONS = {
    "size_t t = threadIdx.x + 9; int at = (t / blockDim.x) % blockDim.y; return at;": (
        "at = (unsigned(t) / unsigned(blockDim.x)) % unsigned(blockDim.y);"
    ),
    "long at = (threadIdx.x + 9) % (long)blockDim.x; return at;": "at = unsigned(threadIdx.x",
    "size_t t = threadIdx.x + 9; return t / blockDim.x - 10;": "(size_t)(unsigned(t) / unsigned(",
}
UNPROVEN_DIVISION = "long t = threadIdx.x + 9; t /= n + 1L; return t;"
OTHER_DIVISIONS = [
    "long t = threadIdx.x; return t / 7;",
    "return threadIdx.x / (n + 1);",
    "return (long)p[threadIdx.x] % (n + 1);",
    "long t = threadIdx.x; return t / (x + 1);",
    "long t = threadIdx.x; t /= ++t; return t;",
]


def test_a_quotient_that_divides_in_place_stays_one_operand(tmp_path):
    body = "long t = threadIdx.x + 900, u = threadIdx.x + 40; t /= u / (long)blockDim.x; return t;"
    found = Rewrite("narrow-index", tmp_path, "", [body]).found
    written = "t = unsigned(t) / (unsigned(u) / unsigned((long)blockDim.x));"
    assert any(written in found.rewritten(fix) for fix in found.fixes)


def test_an_index_is_divided_in_32_bits_and_its_result_keeps_its_type(tmp_path):
    rewrite = Rewrite("narrow-index", tmp_path, "", [*DIVISIONS, UNPROVEN_DIVISION])
    assert all(written in rewrite.bodies[body] for body, written in DIVISIONS.items())
    before, after = rewrite.results()
    assert before == after
    (unsafe,) = (fix for fix in rewrite.found.fixes if fix.assumption)
    assert "t = unsigned(t) / unsigned(n + 1L);" in rewrite.found.rewritten(unsafe)
    assert not Rewrite("narrow-index", tmp_path, "", OTHER_DIVISIONS).found.findings
