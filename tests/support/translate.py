"""Turns the CUDA and HIP syntax that g++ lacks into calls to the emulator."""

import re

NOT_CODE = re.compile(
    r"""//(?:\\\r?\n|[^\n])* | /\*.*?\*/ | R"(\w*)\(.*?\)\1" | "(?:\\.|[^"\\\n])*"
        | (?<![0-9A-Fa-f])'(?:\\.|[^'\\\n])*'""",
    re.S | re.X,
)
NAME_AT_END = re.compile(r"(?:\w+[ \t]*(?:\.|->))*(?:::)?(?:\w+::)*\w+\Z")
OPENER = {")": "(", "]": "[", ">": "<"}
BOUND = re.compile(r"\b__launch_bounds__\s*(\()|\bamdgpu_flat_work_group_size\s*(\()[^,]*,")
# The rest of a signature, which may hold `#else` and `#endif` lines.
UP_TO_BODY = re.compile(r"[^;{]*\{")
VOID_CAST = re.compile(
    r"Launch(?:Cooperative)?Kernel\s*\(\s*"
    r"(\(\s*(?:const\s+)?void\s*\*\s*\)|\w+_cast\s*<\s*(?:const\s+)?void\s*\*\s*>)"
)
DYNAMIC_SHARED = re.compile(r"\bextern\s+__shared__\s+([^;\[]+?)\s*\b(\w+)\s*\[\s*\]")
STATIC_SHARED = re.compile(r"\bstatic\s+__shared__|__shared__\s+static\b")


def translate(text):
    code = mask(text)
    edits = [*_launches(code), *_bounds(code), *_shared(code)]
    edits += [(*cast.span(1), "") for cast in VOID_CAST.finditer(code)]
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def mask(text):
    """Blanks out comments and literals, keeping every offset."""
    return NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match.group()), text)


def partner(code, at, other, step=1):
    """The offset of the bracket that matches `code[at]`, searching in direction `step`."""
    depth = 0
    for i in range(at, len(code) if step > 0 else -1, step):
        depth += (code[i] == code[at]) - (code[i] == other)
        if depth == 0:
            return i
    raise ValueError(f"unbalanced {code[at]!r} at offset {at}")


def _launches(code):
    for launch in re.finditer(r"<<<(.*?)>>>(?=[\s\\]*\()", code, re.S):
        start = _callee_start(code, launch.start())
        yield start, start, "::emulator::launch([&](auto &...emulator_args) { "
        yield launch.start(), launch.start(1), "(emulator_args...); }, "
        yield launch.end(1), launch.end(), ")"


def _callee_start(code, end):
    """The start of the kernel expression before `end`: k, ns::k<T>, table[i] or (*p)."""
    end = len(code[:end].rstrip())
    while code[end - 1] in OPENER:
        closer = code[end - 1]
        end = partner(code, end - 1, OPENER[closer], -1)
        if closer == ")":
            return end
        end = len(code[:end].rstrip())
    return NAME_AT_END.search(code, max(0, end - 200), end).start()


def _bounds(code):
    """Makes each bounded kernel check its launch."""
    for bound in BOUND.finditer(code):
        close = partner(code, bound.start(bound.lastindex), ")")
        body = UP_TO_BODY.match(code, close)
        if body and not _in_directive(code, bound.start()):
            limits = " ".join(code[bound.end() : close].split())
            yield body.end(), body.end(), f" ::emulator::check_bounds({limits});"


def _in_directive(code, at):
    start = code.rfind("\n", 0, at)
    return code.endswith(("\\", "\\\r"), 0, start) or code[start + 1 : at].lstrip().startswith("#")


def _shared(code):
    for array in DYNAMIC_SHARED.finditer(code):
        element, name = array.groups()
        yield *array.span(), f"auto *{name} = ({element} *)::emulator::dynamic_shared"
    for both in STATIC_SHARED.finditer(code):
        yield *both.span(), "static"
