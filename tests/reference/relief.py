"""The Relief family, straight from its equations, in float64."""

import numpy as np

TIE = 1e-11


def diffs_and_distances(X, nominal, power=1):
    """Return diffs[i, j, f], NaN where a value is missing, and the distances."""
    X = np.asarray(X, float)
    span = np.fmax.reduce(X, axis=0) - np.fmin.reduce(X, axis=0)
    varies = span > 0
    gaps = abs(X[:, None] - X[None])
    diffs = np.where(nominal, np.sign(gaps), gaps / np.where(varies, span, 1)) ** power
    compared = (~np.isnan(diffs[..., varies])).sum(axis=2)
    distances = np.nansum(diffs, axis=2) * varies.sum() / np.maximum(compared, 1)
    return diffs, np.where(compared > 0, distances, varies.sum())


def nearest(distances, candidates, k):
    if len(candidates) <= k:
        return candidates
    d = distances[candidates]
    cut = np.sort(d)[k - 1]
    d = np.where(abs(d - cut) <= TIE * cut, cut, d)
    return candidates[np.argsort(d, kind="stable")[:k]]


def distances_for_nearest(X, nominal, k, power=1):
    """With a fixed diff for each gap, if ``k`` neighbours share too few."""
    diffs, distances = diffs_and_distances(X, nominal, power)
    X, rows = np.asarray(X, float), np.arange(len(X))
    varies = np.fmax.reduce(X, axis=0) > np.fmin.reduce(X, axis=0)
    has, k = ~np.isnan(X[:, varies]), min(k, 20)
    if has.all():
        return diffs, distances
    trial = np.random.default_rng(0).choice(len(X), min(len(X), 128), replace=False)
    i, j = np.array([(i, j) for i in trial for j in nearest(distances[i], rows[rows != i], k)]).T
    seen, rate = has[i].any(axis=0), has.mean(axis=0)
    sharing = (has[i] & has[j])[:, seen].sum(axis=0) / has[i][:, seen].sum(axis=0) / rate[seen]
    if sharing.mean() * (1 - np.prod(1 - rate**2)) >= 0.8:
        return diffs, distances
    i, j = (trial[side] for side in np.triu_indices(len(trial), 1))
    usual = np.nanmean(diffs[i, j][:, varies] ** (1 / power))
    gap_diff = float(f"{(1.5 * usual) ** power:.2g}")
    return diffs, np.nan_to_num(diffs[..., varies], nan=gap_diff).sum(axis=2)


def mean_or_zero(diffs):
    return np.nansum(diffs, axis=0) / np.maximum((~np.isnan(diffs)).sum(axis=0), 1)


def per_target(total, X, targets):
    X = np.asarray(X, float)
    varies = np.fmax.reduce(X, axis=0) > np.fmin.reduce(X, axis=0)
    return varies * total / np.maximum((~np.isnan(X[targets])).sum(axis=0), 1)


def relieff(X, y, nominal, k=10, power=1, targets=None):
    diffs, distances = distances_for_nearest(X, nominal, k * len(np.unique(y)), power)
    rows = np.arange(len(y))
    targets = rows if targets is None else targets
    total = 0
    for i in targets:
        for label in np.unique(y):
            weight = -1 if label == y[i] else np.mean(y == label) / np.mean(y != y[i])
            chosen = nearest(distances[i], rows[(y == label) & (rows != i)], k)
            total = total + weight * mean_or_zero(diffs[i, chosen])
    return per_target(total, X, targets)


def rrelieff(X, y, nominal, k=10):
    diffs, distances = distances_for_nearest(X, nominal, k)
    rows = np.arange(len(y))
    i, j = np.array([(i, j) for i in rows for j in nearest(distances[i], rows[rows != i], k)]).T
    present, d_a = ~np.isnan(diffs[i, j]), np.nan_to_num(diffs[i, j])
    d_y = abs(y[i] - y[j]) / np.ptp(y)
    m, n_dc, n_da, n_dcda = present.sum(axis=0), d_y @ present, d_a.sum(axis=0), d_y @ d_a
    unlike = np.where(n_dc > 1e-9, n_dcda / np.maximum(n_dc, 1e-9), 0)
    return unlike - np.where(m - n_dc > 1e-9, (n_da - n_dcda) / np.maximum(m - n_dc, 1e-9), 0)


def surf(X, y, nominal, multi, star=False, quantity=False, targets=None):
    diffs, distances = diffs_and_distances(X, nominal)
    rows = np.arange(len(y))
    targets = rows if targets is None else targets
    low = high = distances[np.triu_indices(len(y), 1)].mean()
    total = 0
    for i in targets:
        d, others = distances[i], rows != i
        if multi:
            low, high = d[others].mean() + np.array([-0.5, 0.5]) * d[others].std()
        hit = abs(y - y[i]) < y.std(ddof=1) if quantity else y == y[i]
        near, far = others & (d < low * (1 - TIE)), others & (d > high * (1 + TIE))
        total = total + mean_or_zero(diffs[i, near & ~hit]) - mean_or_zero(diffs[i, near & hit])
        if star:
            gain = 1 - diffs[i] if multi else -diffs[i]
            total = total + mean_or_zero(gain[far & ~hit]) - mean_or_zero(gain[far & hit])
    return per_target(total, X, targets)
