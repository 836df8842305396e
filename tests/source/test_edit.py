from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regfix.source.edit import Edit, OverlapError, Span, apply_edits

FILE = Path("a.cu")
TEXT = b"one;\ntwo;\nthree;\n"


def span(word, text=TEXT):
    return Span(FILE, text.index(word), text.index(word) + len(word))


def test_a_moved_line_keeps_the_edits_inside_it():
    move = [Edit.replace(span(b"one;\n")), Edit.insert(FILE, len(TEXT), span(b"one;\n"))]
    inner = Edit.replace(span(b"one"), b"ONE")
    assert apply_edits(TEXT, [*move, inner]) == b"two;\nthree;\nONE;\n"


def test_two_edits_may_wrap_the_same_statement():
    edits = [Edit.replace(span(b"two;"), word, span(b"two;")) for word in (b"a; ", b"b; ")]
    assert apply_edits(TEXT, edits) == b"one;\na; b; two;\nthree;\n"


def test_equal_edits_count_once():
    edit = Edit.insert(FILE, 0, b"x")
    assert apply_edits(TEXT, [edit, edit]) == b"x" + TEXT


@pytest.mark.parametrize("other", [b"e;\ntw", b"on", b"one;"])
def test_edits_that_want_the_same_bytes_are_refused(other):
    with pytest.raises(OverlapError):
        apply_edits(TEXT, [Edit.replace(span(b"one;"), b"1"), Edit.replace(span(other), b"2")])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.permutations(range(6)), st.sets(st.integers(0, 5)))
def test_any_reordering_composes_with_any_inner_edits(order, changed):
    lines = [b"line%d\r\n" % number for number in range(6)]
    text = b"".join(lines)
    edits = [Edit.replace(span(text, text), *(span(lines[number], text) for number in order))]
    edits += [Edit.replace(span(b"line%d" % n, text), b"\xe9%d" % n) for n in changed]
    expected = [(b"\xe9%d\r\n" if n in changed else b"line%d\r\n") % n for n in order]
    assert apply_edits(text, edits) == b"".join(expected)
