import pytest
from support.command import CUBE, lay_out

from regfix.errors import RegfixError
from regfix.project.project import Project
from regfix.project.settings import Settings
from regfix.project.shards import Shard, require_all, share

FILES = {
    "kernels.cuh": CUBE,
    "a.cu": '#include "kernels.cuh"\n#include "sizes.h"',
    "b.cu": '#include "kernels.cuh"',
    "helpers.cuh": "__device__ float half(float x) { return x / 2; }",
    "c.cu": '#include "helpers.cuh"\n#include "sizes.h"\n' + CUBE,
    "d.cu": '#include "helpers.cuh"\n' + CUBE,
    "sizes.h": "#define N 4",
    "host.cpp": "int main() {}",
}


def shares(root, count, editing, **settings):
    project = Project(lay_out(root, FILES), Settings(**settings))
    files = project.expand([root])
    parts = (share(project, files, Shard(i + 1, count), editing=editing) for i in range(count))
    return [" ".join(path.name for path in part) for part in parts]


def test_a_headers_kernels_stay_with_all_their_units(tmp_path):
    assert shares(tmp_path, 4, editing=False) == ["a.cu b.cu kernels.cuh", "c.cu", "d.cu", ""]


def test_files_that_share_editable_device_code_are_searched_together(tmp_path):
    assert shares(tmp_path, 2, editing=True) == ["a.cu b.cu kernels.cuh", "c.cu d.cu helpers.cuh"]
    assert shares(tmp_path, 3, editing=True, exclude=("helpers.cuh",))[1:] == ["c.cu", "d.cu"]


@pytest.mark.parametrize(
    ("given", "message"),
    [("1/3 3/3", "shard 2/3 is missing"), ("1/2 1/2", "twice"), ("1/2 2/3", "not the shards")],
)
def test_only_a_whole_set_of_shards_merges(given, message):
    with pytest.raises(RegfixError, match=message):
        require_all([Shard.parse(text) for text in given.split()], "plan")
