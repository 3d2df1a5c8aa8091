"""Choosing among settings, and judging the choice on data that it didn't see."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hopscale.evaluation.learners import Scores, random_splits, scores_on_each
from hopscale.evaluation.results import Evaluation, Result
from hopscale.kernels.jit import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Tuning:
    best: dict[str, Any]  # the winner's values of what was tried
    config: dict[str, Any]  # those, and every other setting that is not at its default
    evaluation: Evaluation

    def to_pandas(self) -> "pd.DataFrame":
        return self.evaluation.to_pandas()

    def to_toml(self) -> str:
        """A config file for `embed` and `refresh`."""
        values = {key: json.dumps(value, ensure_ascii=False) for key, value in self.config.items()}
        # JSON's strings, numbers and lists are TOML's, except that TOML escapes DEL too.
        return "".join(f"{key} = {text}\n" for key, text in values.items()).replace(
            "\x7f", r"\u007f"
        )

    def __repr__(self) -> str:
        return f"{self.evaluation!r}\nbest: {describe(self.best)}"


def describe(values: dict[str, Any]) -> str:
    return " ".join(f"{name}={str(value).lower()}" for name, value in values.items())


def choose(
    candidates: Iterable[tuple[str, Array]],
    y: Array,
    metric: str | None,
    splits: int,
    seed: int,
    choose_scale: bool,
) -> tuple[str, list[Result]]:
    """A fifth of the rows is set aside. Only the winner, among (name, inputs) pairs, meets it."""
    ((seen, unseen),) = random_splits(len(y), 1, seed)
    parts = [(seen[a], seen[b]) for a, b in random_splits(len(seen), splits, seed + 1)]

    def trials(x: Array, splits: list[tuple[Array, Array]]) -> list[Scores]:
        found = scores_on_each(splits, x, y, choose_scale)
        return [{metric: own[metric]} for own in found] if metric else found

    def merit(result: Result) -> float:
        return next(iter(result.means.values()))

    results: list[Result] = []
    for name, x in candidates:
        result = Result.of("choice", name, trials(x, parts))
        if not results or merit(result) > max(map(merit, results)):
            winner, inputs = name, x
        results.append(result)
    final = Result.of("unseen", winner, trials(inputs, [(seen, unseen)]))
    return winner, [*sorted(results, key=merit, reverse=True), final]
