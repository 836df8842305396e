"""Chooses among patches by `--bench`: the best for each kernel, then those together."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice, zip_longest

from regfix.engine.results import Outcome, SpeedUp
from regfix.project.project import Project
from regfix.project.settings import Effort
from regfix.timing.proposal import NO_CHANGE, Proposal, join, propose
from regfix.timing.race import Race
from regfix.timing.workbench import Workbench

# Each patch costs a copy, a build and at least one run.
MOST_PATCHES = {Effort.QUICK: 6, Effort.NORMAL: 16, Effort.THOROUGH: 48}

Groups = Sequence[Sequence[Proposal]]


def entrants(project: Project, outcome: Outcome, reported: Proposal) -> Groups:
    """Rival patches, a group for each kernel, and the patch that the reports alone chose."""
    by_kernel: dict[object, list[Proposal]] = defaultdict(list)
    for result in [*outcome.kernels, *(each.result for each in outcome.alternatives)]:
        if result.changes:
            by_kernel[result.key].append(propose(project, result.changes))
    by_turns = dict.fromkeys(filter(None, chain(*zip_longest(*by_kernel.values()))))
    admitted = set(islice(by_turns, MOST_PATCHES[project.settings.effort]))
    return [*([p for p in group if p in admitted] for group in by_kernel.values()), [reported]]


def hold_contest(
    project: Project, workbench: Workbench, groups: Groups
) -> tuple[Proposal, SpeedUp | None]:
    groups = _each_once(groups)
    everyone = list(chain(*groups))
    workbench.build([proposal.patch for proposal in everyone])
    race = Race(NO_CHANGE, lambda proposal: workbench.time(proposal.patch))
    winners = race.confirm(race.screen(groups))
    together = join(project, winners)
    if together and together not in winners:
        winners |= race.confirm([together])
    best = max(winners, key=lambda proposal: winners[proposal].ratio, default=NO_CHANGE)
    return best, winners.get(best)


def _each_once(groups: Groups) -> Groups:
    seen = {NO_CHANGE}
    unique = []
    for group in groups:
        unique.append([proposal for proposal in dict.fromkeys(group) if proposal not in seen])
        seen.update(group)
    return unique
