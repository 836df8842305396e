"""Keeps an analysis with what it is of, so that all share it and both are freed together."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

# Most sets that are kept are empty, and each of its own would take 200 bytes.
EMPTY: frozenset[Any] = frozenset()
Analysis = TypeVar("Analysis", bound=Callable[..., Any])


def derived(derive: Analysis) -> Analysis:
    """Its first argument is a project, program, model, function or body."""

    @wraps(derive)
    def cached(owner: Any, *arguments: Hashable) -> Any:
        if (key := (derive, arguments)) not in owner.derived:
            owner.derived[key] = derive(owner, *arguments)
        return owner.derived[key]

    return cast(Analysis, cached)
