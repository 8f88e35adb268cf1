"""Intervals and the paired test."""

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
