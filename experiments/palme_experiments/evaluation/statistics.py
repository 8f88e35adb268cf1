"""Intervals and the paired test."""

import numpy as np
from scipy import stats

SIGNIFICANCE = 0.05


def wilson(successes: int, episodes: int) -> tuple[float, float]:
    """The 95% interval of a success rate."""
    low, high = stats.binomtest(successes, episodes).proportion_ci(method="wilson")
    return float(low), float(high)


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
