import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.command import lay_out, regfix

from regfix.plan.formatting import formatted
from regfix.plan.formatting.clang_format import PROGRAM
from regfix.plan.patch import FilePatch
from regfix.source.edit import Replacement, splice

STYLE = "BasedOnStyle: LLVM\nColumnLimit: 60\nIndentWidth: 4\n"
UNTIDY = "int   elsewhere  =  1;\n"
KERNEL = """\
__global__ void norm(double *out, const double *in) {
    int i = threadIdx.x;
    out[i] = pow(in[i] - in[0], 2) + pow(in[1], 4) + 1;
}
"""


def laid_out(text, *swaps, path=Path("/no/such/folder/k.cu")):
    data = text.encode("latin-1")
    found = ((data.index(old.encode()), len(old), new.encode()) for old, new in swaps)
    changes = sorted(Replacement(at, at + length, new) for at, length, new in found)
    return formatted(FilePatch(path, data, tuple(changes))).after.decode("latin-1")


def fixed(folder, files, name="k.cu"):
    assert regfix(lay_out(folder, files), "check", "--fix", name).status == 0
    return (folder / name).read_bytes()


def test_continuation_lines_follow_their_bracket():
    text = "void k(float *a, g(x,\n                   y),\n       float *b);\nint next;\n"
    assert laid_out(text, ("k(", "k("), ("void", "static void")) == (
        "static void k(float *a, g(x,\n                          y),\n"
        "       float *b);\nint next;\n"
    )
    assert laid_out(text, ("void", "static void")) == (
        "static void k(float *a, g(x,\n                          y),\n"
        "              float *b);\nint next;\n"
    )


def test_continuation_lines_follow_an_assignment_to_the_left():
    text = "\tconst int sum = a +\n\t\t\tb;\n\tint c;\n"
    assert laid_out(text, ("const ", "")) == "\tint sum = a +\n\t\t  b;\n\tint c;\n"


@pytest.mark.parametrize(
    "rest",
    [
        "a,\n    b);\n",
        'a, "text\\\n            ");\n',
        'a, R"(\n            text)");\n',
        "a, /* a\n            note */ b);\n",
    ],
)
def test_lines_that_are_not_aligned_code_stay(rest):
    assert laid_out(f"value = function({rest}", ("value", "longer")) == f"longer = function({rest}"


def test_a_line_that_grows_too_wide_breaks_at_its_loosest_operator():
    text = f"  y = f({'a' * 30}, b) + SQUARE + c;  // why\r\n"
    product = "velocity[index] * velocity[index] * velocity[index]"
    assert laid_out(text, ("SQUARE", product)) == (
        f"  y = f({'a' * 30}, b) +\r\n      {product} + c;  // why\r\n"
    )


def test_parameters_break_under_their_bracket():
    text = "__global__ void triad(const float *x, const float *y, float *z, int count) {\n"
    assert laid_out(text, ("x,", "__restrict__ x,"), ("z,", "__restrict__ z,")) == (
        "__global__ void triad(const float *__restrict__ x, const float *y,\n"
        "                      float *__restrict__ z, int count) {\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        f"y = X + {'b' * 60};\n// {'wide ' * 22}\n",
        f"y = X + {'b' * 80};\n" + "int i;\n" * 100,
        f"#define Y X + {'b' * 60}\n",
        f'puts(X"{"a, b + " * 10}");\n',
    ],
)
def test_wide_files_wide_lines_directives_and_strings_are_not_broken(text):
    assert laid_out(text, ("X", "x" * 30)) == text.replace("X", "x" * 30)


def replacements_of(draw, data):
    cuts = sorted(draw(st.lists(st.integers(0, len(data)), max_size=8)))
    texts = st.text("xyz", max_size=3).map(str.encode)
    return [Replacement(a, b, draw(texts)) for a, b in zip(cuts[::2], cuts[1::2], strict=False)]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.data())
def test_replacements_of_the_patched_text_join_the_patch(data):
    file = FilePatch(Path("k.cu"), b"abcdefgh", tuple(replacements_of(data.draw, b"abcdefgh")))
    later = replacements_of(data.draw, file.after)
    assert file.then(later).after == splice(file.after, later)


def test_clang_format_finds_nothing_in_the_changed_lines_and_the_rest_stays(tmp_path):
    after = fixed(tmp_path, {".clang-format": STYLE, "src/k.cu": KERNEL + UNTIDY}, "src/k.cu")
    assert b"pow" not in after
    assert after.endswith(UNTIDY.encode())
    lines = f"--lines=1:{len(after.splitlines()) - 1}"
    command = [PROGRAM, "--dry-run", "-Werror", lines, "src/k.cu"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0


def test_a_file_as_people_save_it_is_formatted_like_a_clean_one(tmp_path):
    def saved(data):
        return b"\xef\xbb\xbf// caf\xe9\r\n" + data.replace(b"\n", b"\r\n")

    style = {".clang-format": STYLE + "LineEnding: LF\n"}
    clean = fixed(tmp_path / "a", {**style, "k.cu": KERNEL})
    odd = fixed(tmp_path / "b é", {**style, "-k 1.cu": saved(KERNEL.encode())}, "./-k 1.cu")
    assert odd == saved(clean)


def test_a_style_changes_nothing_but_white_space(tmp_path):
    style = STYLE + "InsertBraces: true\nQualifierAlignment: Right\nFromANewerVersion: 1\n"
    path = lay_out(tmp_path, {".clang-format": style}) / "k.cu"
    text = "void f() {\n    if (a) OLD;\n    int n;\n}\n"
    assert laid_out(text, ("OLD", "TWO"), ("int n", "const int n=1"), path=path) == (
        "void f() {\n    if (a)\n        TWO;\n    const int n = 1;\n}\n"
    )


@pytest.mark.parametrize("style", ["ColumnLimit: [\n", "Language: Java\nColumnLimit: 20\n"])
def test_a_style_that_cannot_be_followed_counts_as_none(tmp_path, style):
    plain = fixed(tmp_path / "a", {"k.cu": KERNEL})
    assert fixed(tmp_path / "b", {".clang-format": style, "k.cu": KERNEL}) == plain


def test_a_file_that_computes_with_line_numbers_keeps_its_lines(tmp_path):
    body = "    out[0] = pow(in[0], 4) + pow(in[1], 4) + pow(in[2], 4);\n    out[1] = __LINE__;\n"
    source = f"__global__ void k(double *out, const double *in) {{\n{body}}}\n"
    after = fixed(tmp_path, {".clang-format": STYLE, "k.cu": source})
    assert b"pow" not in after
    assert after.count(b"\n") == source.count("\n")


@pytest.mark.parametrize("kept", ["sizeof(QUOTED(i+1))", 'R"pb(a:1   b:2)pb"[i]'])
def test_white_space_that_is_part_of_a_string_stays(tmp_path, kept):
    body = f"  out[0] = pow(out[1], 2) + {kept};\n"
    source = f"#define QUOTED(e) #e\n__global__ void k(double *out, int i) {{\n{body}}}\n"
    after = fixed(tmp_path, {".clang-format": "BasedOnStyle: Google\n", "k.cu": source})
    assert after.decode() == source.replace("pow(out[1], 2)", "out[1] * out[1]")


def test_a_remembered_search_notices_a_new_style(tmp_path):
    lay_out(tmp_path, {"k.cu": KERNEL})
    shown = []
    for width in (40, 120):
        (tmp_path / ".clang-format").write_text(f"ColumnLimit: {width}\n")
        shown.append(regfix(tmp_path, "suggest", "k.cu", "--arch", "sm_90").out)
    assert all("A patch for k.cu" in each for each in shown) and shown[0] != shown[1]
