"""Intervals and the paired test."""

from collections.abc import Sequence

import numpy as np
lazy from scipy import stats  # slow to import

SIGNIFICANCE = 0.05
_RESAMPLES = 4000


def wilson(successes: int, episodes: int) -> tuple[float, float]:
    """The 95% interval of a success rate."""
    low, high = stats.binomtest(successes, episodes).proportion_ci(method="wilson")
    return float(low), float(high)


def mean_interval(scores: np.ndarray, most: float) -> tuple[float, float]:
    """Student's 95% interval for the mean of scores that lie between 0 and `most`."""
    margin = stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores) if len(scores) > 1 else most
    return max(0.0, float(scores.mean() - margin)), min(most, float(scores.mean() + margin))


def mean_ratio_interval(before: Sequence[np.ndarray], after: Sequence[np.ndarray]) -> tuple[float, float]:
    """The 95% paired bootstrap interval for the mean of several tasks' ratios, from each item's score."""
    random = np.random.default_rng(0)

    def ratio(old: np.ndarray, new: np.ndarray) -> float:
        while not (total := old[drawn := random.integers(len(old), size=len(old))].sum()):
            pass  # such a draw has no ratio
        return new[drawn].sum() / total

    means = [np.mean(list(map(ratio, before, after, strict=True))) for _ in range(_RESAMPLES)]
    low, high = np.quantile(means, (SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2))
    return float(low), float(high)


def f1(true_positives: int, mistakes: int) -> float:
    return 2 * true_positives / (2 * true_positives + mistakes) if true_positives else 0.0


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value, from the scenes on which just one of two planners succeeded."""
    disagreements = only_first + only_second
    return float(stats.binomtest(only_first, disagreements).pvalue) if disagreements else 1.0


def adjusted_rand_index(a: np.ndarray, b: np.ndarray) -> float:
    """Hubert and Arabie's agreement between two labellings: 1 if they group alike, 0 by chance."""
    table = np.zeros((a.max() + 1, b.max() + 1))
    np.add.at(table, (a, b), 1)
    both, in_a, in_b, pairs = (
        (n * (n - 1) / 2).sum() for n in (table, table.sum(1), table.sum(0), table.sum())
    )
    chance, most = in_a * in_b / max(pairs, 1), (in_a + in_b) / 2
    return 1.0 if most == chance else float((both - chance) / (most - chance))
