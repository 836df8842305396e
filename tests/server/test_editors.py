"""The settings that the manual gives, in a real Neovim, and the VS Code extension's manifest."""

import json
import os
import re
import subprocess
from pathlib import Path

from support.lsp import PATIENCE, REGFIX

import regfix
from regfix.system.installs import toolchains_folder

ROOT = Path(__file__).parents[2]

SOURCE = """#include <hip/hip_runtime.h>
__global__ void square(double* out, double x) {
    /* größe */ out[threadIdx.x] = pow(x, 2.0);
}
""".replace("\n", "\r\n")

USER = """
local function await(condition) assert(vim.wait(200000, condition, 20), "timed out") end
await(function() return #vim.diagnostic.get(0) > 0 end)
local found = vim.diagnostic.get(0)[1]
vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
await(function() return vim.bo.modified and #vim.diagnostic.get(0) == 0 end)
vim.cmd("write")
"""


def test_neovim_applies_a_code_action(tmp_path):
    [settings] = re.findall(r"```lua\n(.*?)```", (ROOT / "docs/editors.md").read_text(), re.DOTALL)
    (tmp_path / "init.lua").write_text(settings)
    (tmp_path / "user.lua").write_text(USER)
    (path := tmp_path / "k.hip").write_bytes(SOURCE.encode("latin-1"))
    homes = {f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "STATE")}
    nvim = toolchains_folder() / "nvim/conda/bin/nvim"
    done = subprocess.run(
        [nvim, "--headless", "-u", "init.lua", "k.hip", "-c", "luafile user.lua", "-c", "qall!"],
        cwd=tmp_path,
        env={**os.environ, **homes, "PATH": f"{REGFIX.parent}{os.pathsep}{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=2 * PATIENCE,
        check=True,
    )
    assert b"rror" not in done.stderr
    assert path.read_bytes() == SOURCE.replace("pow(x, 2.0)", "x * x").encode("latin-1")


def test_an_untrusted_workspace_can_change_no_setting_of_the_extension():
    manifest = json.loads((ROOT / "editors/vscode/package.json").read_text())
    restricted = manifest["capabilities"]["untrustedWorkspaces"]["restrictedConfigurations"]
    assert set(restricted) == set(manifest["contributes"]["configuration"]["properties"])
    assert manifest["version"] == regfix.__version__
