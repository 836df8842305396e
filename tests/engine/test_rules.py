"""Rules from other packages, and the pages made from ours."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support.command import PROGRAM, lay_out, snapshot

ROOT = Path(__file__).parents[2]


def test_the_documented_rule_works_from_another_package(tmp_path):
    page = (ROOT / "docs/writing-rules.md").read_text()
    files = {
        "our_rules.py": re.search(r"```python\n(.*?)```", page, re.S)[1],
        "ours-1.dist-info/METADATA": "Name: ours\nVersion: 1\n",
        "ours-1.dist-info/entry_points.txt": "[regfix.rules]\nslow-path = our_rules:slow_path\n",
        "a.cu": "__device__ int f_slow() { return 1; }\n",
    }
    done = subprocess.run(
        [*PROGRAM, "check", "a.cu", "--select", "slow-path"],
        cwd=lay_out(tmp_path, files),
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    assert "this slow path is inlined" in done.stdout


def test_the_rule_pages_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/generate-rule-pages", tmp_path], check=True)
    assert snapshot(tmp_path) == snapshot(ROOT / "docs/rules")
