"""Which rows a member sees. A member's draws depend only on the seed and its own index."""

from typing import NamedTuple

import numpy as np

from service.forest.binning import starts_of
from service.forest.compiling import inlined, kernel, signed, unsigned

GOLDEN_STEP = unsigned(0x9E3779B97F4A7C15)


@inlined
def scramble(state: np.uint64) -> np.uint64:
    """The output function of the SplitMix64 generator, whose state advances by GOLDEN_STEP."""
    state = (state ^ (state >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return state ^ (state >> unsigned(31))


@inlined
def derive(seed: np.uint64, index: int) -> np.uint64:
    """The seed's random number at that index, which may itself serve as a seed."""
    return scramble(seed + unsigned(index + 1) * GOLDEN_STEP)


@inlined
def below(bits: np.uint64, limit: int) -> int:
    """A random integer in [0, limit), for a limit under 2**32."""
    low = ((bits & unsigned(0xFFFFFFFF)) * unsigned(limit)) >> unsigned(32)
    return signed(((bits >> unsigned(32)) * unsigned(limit) + low) >> unsigned(32))


class Population(NamedTuple):
    """What samples are drawn from. A unit is a row, or a group of rows."""

    units: np.ndarray  # int32: the units that can be drawn, stratum by stratum
    strata: np.ndarray  # int64: where each stratum starts in `units`
    unit_of_row: np.ndarray  # int32 (rows)
    row_order: np.ndarray  # int32 (rows): ascending, within a class if there are classes


def population_of(
    weights: np.ndarray, labels: np.ndarray | None, groups: np.ndarray | None, stratify: bool
) -> Population:
    """Weights do not change the odds of a draw, but a unit that weighs nothing is never drawn."""
    rows = np.arange(len(weights), dtype=np.int32)
    unit_of_row = rows if groups is None else groups.astype(np.int32)
    units = np.flatnonzero(np.bincount(unit_of_row, weights)).astype(np.int32)
    sizes = np.array([len(units)])
    if labels is not None:
        labels = labels.astype(np.uint16)
        rows = np.argsort(labels, kind="stable").astype(np.int32)
        if stratify:
            stratum = rarest_class_of_units(labels, unit_of_row)[units]
            units, sizes = units[np.argsort(stratum, kind="stable")], np.bincount(stratum)
    return Population(units, starts_of(sizes[sizes > 0]), unit_of_row, rows)


def rarest_class_of_units(labels: np.ndarray, unit_of_row: np.ndarray) -> np.ndarray:
    """A stratum per unit. A mixed group counts with its rarest class, which most needs keeping."""
    rarity = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
    stratum = np.full(int(unit_of_row.max()) + 1, len(rarity))
    np.minimum.at(stratum, unit_of_row, rarity[labels])
    return stratum


def sample_sizes(population: Population, ratio: float) -> np.ndarray:
    return np.maximum(np.rint(np.diff(population.strata) * ratio), 1).astype(np.int64)


def leaves_units_out(population: Population, ratio: float, replace: bool) -> bool:
    available = np.diff(population.strata)
    drawn_at_least = 1 if replace else sample_sizes(population, ratio)
    return bool((drawn_at_least < available).any())


class Sample(NamedTuple):
    rows: np.ndarray  # int32: the distinct rows drawn, in the population's row order
    weights: np.ndarray  # float64: each one's weight, times how often it was drawn
    left_out: np.ndarray  # int32: the out-of-bag rows


def draw_sample(
    population: Population, weights: np.ndarray, sizes: np.ndarray, replace: bool, seed: np.uint64
) -> Sample:
    n_rows = len(weights)
    space = Sample(np.empty(n_rows, np.int32), np.empty(n_rows), np.empty(n_rows, np.int32))
    counts = np.zeros(n_rows, np.uint16)
    n_drawn, n_left_out = draw_rows(population, weights, sizes, replace, seed, counts, space)
    return Sample(space.rows[:n_drawn], space.weights[:n_drawn], space.left_out[:n_left_out])


@kernel
def draw_rows(
    population: Population,
    weights: np.ndarray,
    sizes: np.ndarray,
    replace: bool,
    seed: np.uint64,
    counts: np.ndarray,
    sample: Sample,
) -> tuple[int, int]:
    for stratum in range(len(sizes)):
        units = population.units[population.strata[stratum] : population.strata[stratum + 1]]
        count_draws(units, sizes[stratum], replace, derive(seed, stratum), counts)
    n_drawn = n_left_out = 0
    for row in population.row_order:
        times = counts[np.uint32(population.unit_of_row[np.uint32(row)])]
        weight = times * weights[np.uint32(row)]
        sample.rows[n_drawn], sample.weights[n_drawn] = row, weight
        sample.left_out[n_left_out] = row
        n_drawn += weight > 0
        n_left_out += times == 0
    return n_drawn, n_left_out


@inlined
def count_draws(
    units: np.ndarray, wanted: int, replace: bool, seed: np.uint64, counts: np.ndarray
) -> None:
    if replace:
        for draw in range(wanted):
            counts[np.uint32(units[unsigned(below(derive(seed, draw), len(units)))])] += 1
    else:
        for i in range(len(units)):
            taken = below(derive(seed, i), len(units) - i) < wanted
            counts[units[i]] = taken
            wanted -= taken
