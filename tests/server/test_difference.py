from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from regfix.server.difference import difference
from regfix.source.edit import Span

TEXTS = st.text("ab\n", max_size=12).map(str.encode)


@settings(derandomize=True, database=None, deadline=None)
@given(TEXTS, TEXTS, TEXTS, TEXTS)
def test_a_span_that_is_kept_holds_the_same_text(head, removed, added, tail):
    old, new = head + removed + tail, head + added + tail
    edit = difference(old, new)
    for start in range(len(old) - 1):
        if moved := edit.moved(Span(Path(), start, start + 2)):
            assert new[moved.start : moved.end] == old[start : start + 2]
            assert not edit.touches(moved)


def test_only_the_edited_line_is_given_up():
    edit = difference(b"one\ntwo\nsix\n", b"one\ntwo more\nsix\n")
    moved = [edit.moved(Span(Path(), start, start + 3)) for start in (0, 4, 8)]
    assert moved == [Span(Path(), 0, 3), None, Span(Path(), 13, 16)]
