"""How often to run each of some kernels at one launch, and in which order."""

import random
from collections.abc import Sequence

from regfix.replay.replayer import Replayer, VariantError
from regfix.replay.vendor import Code

_BURST = 3
_BURST_SECONDS = 0.002


def race(
    replayer: Replayer, codes: Sequence[Code], seconds: float, runs: tuple[int, int]
) -> dict[Code, list[float] | VariantError]:
    """Each gets about `seconds`, in the fewest to the most `runs`. They take turns."""
    duration = replayer.launch.seconds
    wanted = max(runs[0], min(int(seconds / duration), runs[1]))
    burst = _BURST if duration < _BURST_SECONDS else 1
    times: dict[Code, list[float]] = {code: [] for code in codes}
    failed: dict[Code, VariantError] = {}
    shuffled = random.Random(0)
    for _ in range(-(-wanted // burst)):
        for code in shuffled.sample(list(times), len(times)):
            try:
                times[code] += replayer.time(code, burst)
            except VariantError as error:
                failed[code] = error
                del times[code]
    return {**times, **failed}
