"""`regfix capture`."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from regfix.capture import store
from regfix.capture.compiles import Compile, Recorder
from regfix.capture.tracer import traced
from regfix.cli.streams import tell
from regfix.errors import RegfixError
from regfix.project.captured import capture_path
from regfix.project.config import CONFIG_NAME, find_root, load_settings
from regfix.project.files import display
from regfix.project.hints import KEEP_FOLDERS, first_of

_COMMAND = typer.Argument(
    metavar="-- CMD", help="The build, such as `make -j8`.", show_default=False
)
_NOTHING = (
    "The command compiled no GPU file. If the build was up to date, clean it or force it "
    "(`make -B`), and capture it again. Compiles that a daemon, a container or a batch job runs "
    "are not seen: put `regfix capture` inside it."
)


def capture(context: typer.Context, misplaced: Annotated[list[str] | None, _COMMAND] = None) -> int:
    """Run a build, and record its compiles for the other commands.

    They are added to .regfix/compile_commands.json, which is then used with no option. Only what
    is compiled is seen, so start from a clean build. Exits as the build does.
    """
    command: list[str] = context.obj
    if misplaced or not any(command[:1]):
        raise RegfixError("give the build after --, as in `regfix capture -- make -j8`")
    root = find_root(Path.cwd())
    # What would keep the result from being saved or used is said before a long build.
    configured, had_capture = load_settings(root).build_path, bool(store.earlier_entries(root))
    recorder = Recorder()
    with traced(command, recorder) as status:
        lasting = [each for each in recorder.compiles if each.source.exists()]
        gpu = [each for each in recorder.compiles if each.is_gpu]
        notes = [*recorder.faults, *_losses(gpu)]
        # A build that failed may not have come to its GPU files yet.
        if lasting and (had_capture or status or any(each.is_gpu for each in lasting)):
            notes.append(_summary(root, lasting, store.add(root, lasting)))
            notes += _obstacles(root, lasting, configured)
        if not gpu:
            notes.append("The command failed before any GPU compile." if status else _NOTHING)
        elif status:
            notes.append("The command failed, so files may be missing; capturing again adds them.")
        tell("note", *notes)
    return status


def _losses(compiles: Sequence[Compile]) -> Iterator[str]:
    if sources := _gone([each.source for each in compiles]):
        yield (
            f"The build compiled GPU files that it has since removed ({first_of(sources)}), so "
            "they were left out. Build in the source folder itself, as `pip install -e .` does."
        )
    if needs := _gone([path for each in compiles if each.source.exists() for path in each.needs]):
        yield (
            f"The build has removed headers or compilers that it used ({first_of(needs)}), so "
            f"its files may not compile now; {KEEP_FOLDERS}."
        )


def _gone(paths: Sequence[Path]) -> list[Path]:
    return [path for path in dict.fromkeys(paths) if not path.exists()]


def _summary(root: Path, compiles: Sequence[Compile], earlier: int) -> str:
    gpu = {each.source for each in compiles if each.is_gpu}
    host = {each.source for each in compiles} - gpu
    counted = f"{len(gpu)} GPU {'file' if len(gpu) == 1 else 'files'}"
    counted += f" and {len(host)} for the host" * bool(host)
    beside = f", beside {earlier} captured earlier" * bool(earlier)
    return f"Recorded {counted} in {display(capture_path(root))}{beside}."


def _obstacles(root: Path, compiles: Sequence[Compile], configured: Path | None) -> Iterator[str]:
    path = capture_path(root)
    if configured not in (None, path):
        yield f"`build-path` in {CONFIG_NAME} comes first; remove it to use the capture."
    elif not any(each.source.is_relative_to(root) for each in compiles):
        option = f"-p {shlex.quote(str(path.parent))}"
        yield f"The files lie outside this project, so give the other commands `{option}`."
