"""Searches that move at random. Each works on a population of masks, scored in one batch."""

from dataclasses import dataclass

import numpy as np

from fastfs._core.params import integer, number
from fastfs._engines.subset_factor import Groups
from fastfs.criteria._protocol import Evaluator
from fastfs.search._sequential import Forward
from fastfs.search._walk import Search, Walk


def _score(walk: Walk, masks: np.ndarray, known: dict[bytes, float]) -> np.ndarray:
    """Score masks over the free items. None is scored twice."""
    keys = [row.tobytes() for row in np.packbits(masks, axis=1)]
    new = {key: place for place, key in enumerate(keys) if key not in known}
    if new:
        chosen = np.zeros((len(new), max((walk.free.max(), *walk.forced)) + 1), dtype=bool)
        chosen[:, walk.free], chosen[:, list(walk.forced)] = masks[list(new.values())], True
        known.update(
            zip(
                new,
                walk.score_many(Groups.of_sizes(chosen.nonzero()[1], chosen.sum(axis=1))),
                strict=True,
            )
        )
    return np.array([known[key] for key in keys])


def _size_range(walk: Walk) -> tuple[int, int]:
    return walk.smallest - len(walk.forced), walk.largest - len(walk.forced)


def _draw(walk: Walk, votes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Masks of the given sizes: the items with most votes, and at random among equals."""
    keys = walk.random.random_sample(votes.shape) + votes
    limits = np.column_stack([np.full(len(votes), np.inf), -np.sort(-keys, axis=1)])
    return keys >= limits[np.arange(len(votes)), sizes, None]


def _first_population(walk: Walk, count: int) -> np.ndarray:
    """Random subsets and the forward search's, so that the result is never worse than that."""
    Forward().run(walk)
    low, high = _size_range(walk)
    masks = _draw(
        walk, np.zeros((count, len(walk.free)), bool), walk.random.randint(low, high + 1, count)
    )
    masks[0] = np.isin(walk.free, walk.winner()[1])  # type: ignore[index]
    return masks


def _pick(walk: Walk, masks: np.ndarray) -> np.ndarray:
    """One flagged item of each mask, as a mask; none if it has none."""
    keys = walk.random.random_sample(masks.shape) * masks
    return masks & (keys == keys.max(axis=1, keepdims=True))


@dataclass(frozen=True)
class Annealing(Search):
    """Simulated annealing: swap, add or drop an item, and accept a loss ever more rarely.

    Parameters
    ----------
    n_steps : int, default=300
    n_chains : int, default=8
        Independent chains. One starts from the forward search's subset.
    """

    n_steps: int = 300
    n_chains: int = 8

    def check(self, evaluator: Evaluator) -> None:
        integer(1).check("n_steps", self.n_steps)
        integer(1).check("n_chains", self.n_chains)

    def run(self, walk: Walk) -> None:
        (low, high), known = _size_range(walk), {}  # type: ignore[var-annotated]
        masks = _first_population(walk, self.n_chains)
        scores, temperature = _score(walk, masks, known), 0.0
        for _ in range(self.n_steps):
            sizes = masks.sum(axis=1)
            change = np.clip(sizes + walk.random.randint(-1, 2, len(masks)), low, high) - sizes
            can_swap = (change == 0) & (sizes > 0) & (sizes < masks.shape[1])
            moved = masks | _pick(walk, ~masks & ((change > 0) | can_swap)[:, None])
            moved &= ~_pick(walk, masks & ((change < 0) | can_swap)[:, None])
            new = _score(walk, moved, known)
            with np.errstate(invalid="ignore"):
                losses = scores - new
            # The first losses set the scale; it then falls a thousandfold over the run.
            felt = abs(losses[np.isfinite(losses) & (losses != 0)])
            temperature = temperature * 1e-3 ** (1 / self.n_steps) or (
                np.median(felt) if len(felt) else 0.0
            )
            accepted = ~(losses > temperature * walk.random.standard_exponential(len(masks)))
            masks[accepted], scores[accepted] = moved[accepted], new[accepted]


@dataclass(frozen=True)
class Genetic(Search):
    """A genetic search with tournaments, uniform crossover, mutation and two survivors.

    Parameters
    ----------
    population : int, default=50
        One member starts as the forward search's subset.
    n_generations : int, default=50
    mutation : float, default=0.5
        The chance that a child has one item replaced.
    """

    population: int = 50
    n_generations: int = 50
    mutation: float = 0.5

    def check(self, evaluator: Evaluator) -> None:
        integer(3).check("population", self.population)
        integer(1).check("n_generations", self.n_generations)
        number(0, 1).check("mutation", self.mutation)

    def run(self, walk: Walk) -> None:
        (low, high), known = _size_range(walk), {}  # type: ignore[var-annotated]
        masks = _first_population(walk, self.population)
        random = walk.random
        n_children = self.population - 2
        for _ in range(self.n_generations):
            masks = masks[np.lexsort((masks.sum(axis=1), -_score(walk, masks, known)))]
            mothers, fathers = masks[random.randint(0, len(masks), (2, n_children, 2)).min(axis=2)]
            sizes = np.clip(mothers.sum(axis=1) + random.randint(-1, 2, n_children), low, high)
            children = _draw(walk, mothers.astype(int) + fathers, sizes)  # shared items first
            mutated = (
                (random.random_sample(n_children) < self.mutation)
                & (sizes > 0)
                & (sizes < masks.shape[1])
            )
            children ^= _pick(walk, children & mutated[:, None]) | _pick(
                walk, ~children & mutated[:, None]
            )
            masks = np.vstack([masks[:2], children])
        _score(walk, masks, known)
