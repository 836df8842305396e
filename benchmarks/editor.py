"""How soon diagnostics follow an edit in an open file.

    python benchmarks/editor.py [FILE]

It types into the real `regfix server`, and waits for the diagnostics of each keystroke. With no
FILE it makes two: 2,000 lines of small kernels, and one kernel of 500 lines. The server's CPU time
is shown too, since a busy machine stretches only the waiting. It exits with 1 if a median misses
the goal.
"""

import asyncio
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from regfix.server.checking import PAUSE_SECONDS

GOAL_MS = 200
KEYSTROKES = 45
PAUSES = 5

STEP = """    const double a{n} = in[i + {n} * stride] * weight;
    const double b{n} = a{n} > 0.0 ? sqrt(a{n}) : clamped(a{n}, weight);  // never negative
    sum += a{n} * b{n} + {n}.5;
"""
KERNEL = """
__global__ void kernel{n}(const double* in, double* out, int stride, double weight) {{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    double sum = 0.0;
{steps}    out[i] = sum + pow(weight, 2.0);
}}
"""
START = """#include <hip/hip_runtime.h>

__device__ double clamped(double x, double least) { return x < least ? least : x; }
"""


def generated(kernels: int, lines_each: int) -> str:
    steps = "".join(STEP.format(n=n) for n in range(lines_each // STEP.count("\n")))
    return START + "".join(KERNEL.format(n=n, steps=steps) for n in range(kernels))


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def type_into(path: Path, text: str) -> float:
    client = LanguageClient("benchmark", "1")
    published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda p: published.put_nowait(p))
    client.feature(types.WINDOW_LOG_MESSAGE)(lambda p: print(p.message))

    async def diagnostics_of(version: int) -> int:
        while (params := await published.get()).version != version:
            pass
        return len(params.diagnostics)

    await client.start_io(str(Path(sys.executable).parent / "regfix"), "server")
    await client.initialize_async(
        types.InitializeParams(
            types.ClientCapabilities(), initialization_options={"measure": False}
        )
    )
    uri = path.as_uri()
    client.text_document_did_open(
        types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "cpp", 0, text))
    )
    await diagnostics_of(0)
    found = await diagnostics_of(0)  # the pass with libclang

    openings = list(re.finditer(r"__global__[^;{]*\{", text))
    at = openings[len(openings) // 2].end()

    async def keystroke(version: int) -> float:
        """Types a blank: the kernel still parses, so all of it is analysed."""
        typed = types.TextDocumentContentChangeWholeDocument(text[:at] + " " * version + text[at:])
        start = time.perf_counter()
        client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(version=version, uri=uri), [typed]
            )
        )
        await diagnostics_of(version)
        return 1000 * (time.perf_counter() - start)

    waits, cpu = [], cpu_seconds(client._server.pid)
    for version in range(1, KEYSTROKES - PAUSES + 1):
        waits.append(await keystroke(version))
    cpu = 1000 * (cpu_seconds(client._server.pid) - cpu) / len(waits)
    after_pauses = []
    for version in range(len(waits) + 1, KEYSTROKES + 1):
        await asyncio.sleep(PAUSE_SECONDS + 0.1)
        after_pauses.append(await keystroke(version))
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()

    median = statistics.median(waits)
    print(f"{len(text.splitlines())} lines, {found} findings, {len(waits)} keystrokes")
    print(f"wait: median {median:.0f} ms, longest {max(waits):.0f} ms; the goal is {GOAL_MS} ms")
    print(f"wait while the full pass runs: median {statistics.median(after_pauses):.0f} ms")
    print(f"server CPU: {cpu:.0f} ms a keystroke")
    return median


def main() -> None:
    given = Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else None
    if given:
        texts = [given.read_text(errors="replace")]
    else:
        texts = [generated(kernels=25, lines_each=75), generated(kernels=1, lines_each=500)]
    with tempfile.TemporaryDirectory() as folder:
        path = given or Path(folder, "kernels.hip")
        medians = [asyncio.run(type_into(path, text)) for text in texts]
    sys.exit(max(medians) > GOAL_MS)


if __name__ == "__main__":
    main()
