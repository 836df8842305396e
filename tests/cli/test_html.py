"""`--output-format html`."""

import base64
import hashlib
from html.parser import HTMLParser

import pytest
from support.command import CUBE, HIP, lay_out, regfix

MARKUP = "</td></script><script>alert(1)</script><img src=x onerror='f()'> &amp; <!--"
NAME = 'a"><b>&.hip'
SOURCE = HIP + CUBE.replace("3.0);", f"3.0);  // {MARKUP} größe")


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def of_class(self, name):
        return [each for _, each in self.elements if name in each.get("class", "").split()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    source = SOURCE.replace("\n", "\r\n").encode("latin-1")
    return lay_out(tmp_path_factory.mktemp("html"), {NAME: source})


def html(folder, command, *options):
    return regfix(folder, command, NAME, "--arch", "gfx90a", "--output-format", "html", *options)


@pytest.fixture(scope="module")
def suggested(folder):
    done = html(folder, "suggest", "--select", "pow-integer")
    assert done.status == 1
    return Page(done.out)


def test_source_text_and_file_names_stay_text(suggested):
    tags = [tag for tag, _ in suggested.elements]
    assert tags.count("script") == 1
    assert "img" not in tags
    assert NAME in suggested.texts
    # Beside its bar, and on both sides of the diff.
    assert sum(text.endswith(f"// {MARKUP} größe") for text in suggested.texts) == 3


def test_the_page_loads_nothing_and_allows_only_its_own_script(suggested):
    links = [each[key] for _, each in suggested.elements for key in ("href", "src") if key in each]
    assert links == ["#kernel-1"]
    [script] = [text for text in suggested.texts if "addEventListener" in text]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    [policy] = [each["content"] for _, each in suggested.elements if "http-equiv" in each]
    assert policy.startswith("default-src 'none'")
    assert policy.endswith(f"script-src 'sha256-{digest}'")


def test_the_staircase_marks_the_measured_figures(folder, suggested):
    options = ("--arch", "gfx90a", "--select", "pow-integer", "--output-format", "json")
    [kernel] = regfix(folder, "suggest", NAME, *options).json["kernels"]
    for when in ("before", "after"):
        assert f"{when}: {kernel[when][0]['registers']}" in suggested.texts
    assert [len(suggested.of_class(name)) for name in ("peak", "added", "removed")] == [1, 1, 1]


def test_a_report_has_bars_and_no_diff(folder):
    done = html(folder, "report")
    page = Page(done.out)
    assert done.status == 0
    assert [len(page.of_class(name)) for name in ("now", "peak", "added")] == [1, 1, 0]


def test_an_unmeasured_page_says_so(folder):
    page = Page(html(folder, "suggest", "--no-verify").out)
    assert {"Nothing was measured", "unmeasured"} <= set(page.texts)
    assert any(text.startswith("An estimate") for text in page.texts)
    assert not page.of_class("staircase")
