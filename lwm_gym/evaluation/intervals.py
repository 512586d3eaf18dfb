"""95% intervals and tests from scipy, all by clip because tasks cut from one clip are not independent."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest, bootstrap, permutation_test

_RESAMPLES = 10_000
_BATCH = 100  # resamples in memory at once


class Estimate(NamedTuple):
    """A value and its 95% interval. The bounds are None where one clip is all there is."""

    value: float
    low: float | None
    high: float | None


def _sum_by_clip(values: np.ndarray, clips: Sequence[str]) -> np.ndarray:
    return np.bincount(np.unique(clips, return_inverse=True)[1], values)


def ratios_by_clip(numerators: np.ndarray, denominators: np.ndarray, clips: Sequence[str]) -> list[Estimate]:
    """`ratio_by_clip` for each of K figures (K, tasks), which share their resamples."""
    top, bottom = (np.array([_sum_by_clip(row, clips) for row in rows]) for rows in (numerators, denominators))
    values = (top.sum(1) / bottom.sum(1)).tolist()
    count = top.shape[1]
    if count == 1:
        return [Estimate(value, None, None) for value in values]

    def ratios(drawn: np.ndarray, axis: int = -1) -> np.ndarray:
        """Resamples of the clips' numbers (B, clips) -> (K, B). Counting the draws is quicker than gathering them."""
        rows = np.atleast_2d(drawn).astype(int)
        places = rows + count * np.arange(len(rows))[:, None]
        times = np.bincount(places.ravel(), minlength=rows.size).reshape(drawn.shape).T.astype(float)
        return (top @ times) / (bottom @ times)

    rng = np.random.default_rng(0)
    result = bootstrap((np.arange(count),), ratios, n_resamples=_RESAMPLES, batch=_BATCH, method="percentile", rng=rng)
    low, high = result.confidence_interval
    return list(map(Estimate, values, low.tolist(), high.tolist()))


def ratio_by_clip(numerators: np.ndarray, denominators: np.ndarray, clips: Sequence[str]) -> Estimate:
    """sum(numerators) / sum(denominators), all (tasks,), with a percentile interval. Denominators of 1 give a mean."""
    return ratios_by_clip(numerators[None], denominators[None], clips)[0]


def widen_unanimous(share: Estimate, clips: Sequence[str]) -> Estimate:
    """Resampling gives a share of 0 or 1 an interval of no width, however few the clips. This gives the exact one."""
    if share.low is None or share.value not in (0, 1):
        return share
    count = len(set(clips))
    return Estimate(share.value, *map(float, binomtest(int(share.value) * count, count).proportion_ci()))


def p_value_by_clip(differences: np.ndarray, clips: Sequence[str]) -> float:
    """Two-sided, for paired `differences` (tasks,), by flipping the signs of whole clips.

    Unlike asking whether the bootstrap interval excludes zero, it holds its level on few clips.
    """
    sums = _sum_by_clip(differences, clips)
    if len(sums) == 1:
        return 1.0
    rng = np.random.default_rng(0)
    test = permutation_test((sums,), np.sum, permutation_type="samples", n_resamples=_RESAMPLES, batch=_BATCH, rng=rng)
    return float(test.pvalue)
