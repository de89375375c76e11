"""Which rows a member sees. A member's draws depend only on the seed and its own index."""

from typing import NamedTuple

import numpy as np

from service.forest.binning import starts_of
from service.forest.compiling import inlined, kernel, signed, unsigned

GOLDEN_STEP = unsigned(0x9E3779B97F4A7C15)
# Permutation importance tries a member on at least this many of its OOB rows, or one in this many.
LEAST_PROBE_ROWS, PROBE_FRACTION = 1_000, 32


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


def folds_of(
    population: Population, labels: np.ndarray | None, n_folds: int, seed: list[int]
) -> np.ndarray:
    """Each row's fold. Units are dealt in turn, class by class, and those of no weight last."""
    unit_of_row = population.unit_of_row
    n_units = int(unit_of_row.max()) + 1
    keys = np.full(n_units, np.iinfo(np.uint16).max, np.uint16)
    keys[population.units] = (
        0
        if labels is None
        else rarest_class_of_units(labels.astype(np.uint16), unit_of_row)[population.units]
    )
    shuffled = np.random.default_rng(seed).permutation(n_units)
    folds = np.empty(n_units, np.uint8)
    folds[shuffled[np.argsort(keys[shuffled], kind="stable")]] = np.arange(n_units) % n_folds
    return folds[unit_of_row]


def sample_sizes(population: Population, ratio: float) -> np.ndarray:
    return np.maximum(np.rint(np.diff(population.strata) * ratio), 1).astype(np.int64)


def leaves_units_out(population: Population, ratio: float, replace: bool) -> bool:
    available = np.diff(population.strata)
    drawn_at_least = 1 if replace else sample_sizes(population, ratio)
    return bool((drawn_at_least < available).any())


class Sample(NamedTuple):
    rows: np.ndarray  # int32: the distinct rows drawn, in the population's row order
    weights: np.ndarray  # float64: each one's weight, times how often it was drawn
    targets: np.ndarray  # float64
    left_out: np.ndarray  # int32: the out-of-bag rows
    probe: np.ndarray  # int32: some of those, in random order


def sample_space(
    n_rows: int, rows: np.ndarray, weights: np.ndarray, targets: np.ndarray
) -> tuple[Sample, np.ndarray]:
    """Space for samples that are drawn into those three arrays, and for the units' counts."""
    left_out, probe = np.empty((2, n_rows), np.int32)
    return Sample(rows, weights, targets, left_out, probe), np.empty(n_rows, np.uint16)


def draw_sample(
    population: Population,
    weights: np.ndarray,
    targets: np.ndarray,
    sizes: np.ndarray,
    replace: bool,
    seed: int,
    member: int,
    counts: np.ndarray,
    space: Sample,
) -> tuple[Sample, np.uint64]:
    """A member's sample, whose drawn rows stay in `space`, and a seed for its other choices."""
    n_drawn, n_left_out, n_probe, next_seed = draw_rows(
        population, weights, targets, sizes, replace, seed, member, counts, space
    )
    left_out, probe = space.left_out[:n_left_out], space.probe[:n_probe]
    drawn = space.rows[:n_drawn], space.weights[:n_drawn], space.targets[:n_drawn]
    return Sample(*drawn, left_out.copy(), probe.copy()), unsigned(next_seed)


@kernel
def draw_rows(
    population: Population,
    weights: np.ndarray,
    targets: np.ndarray,
    sizes: np.ndarray,
    replace: bool,
    seed: int,
    member: int,
    counts: np.ndarray,
    sample: Sample,
) -> tuple[int, int, int, np.uint64]:
    own_seed = derive(derive(unsigned(seed), 0), member)
    for unit in range(len(counts)):
        counts[unit] = 0
    for stratum in range(len(sizes)):
        units = population.units[population.strata[stratum] : population.strata[stratum + 1]]
        count_draws(units, sizes[stratum], replace, derive(own_seed, 2 + stratum), counts)
    n_drawn = n_left_out = 0
    for row in population.row_order:
        source, place = np.uint32(row), unsigned(n_drawn)
        times = counts[np.uint32(population.unit_of_row[source])]
        weight = times * weights[source]
        sample.rows[place], sample.weights[place] = row, weight
        sample.targets[place] = targets[source]
        sample.left_out[unsigned(n_left_out)] = row
        n_drawn += weight > 0
        n_left_out += times == 0
    n_probe = min(n_left_out, max(LEAST_PROBE_ROWS, n_left_out // PROBE_FRACTION))
    pick_shuffled(sample.left_out[:n_left_out], sample.probe[:n_probe], derive(own_seed, 1))
    return n_drawn, n_left_out, n_probe, derive(own_seed, 0)


@inlined
def pick_shuffled(rows: np.ndarray, picked: np.ndarray, seed: np.uint64) -> None:
    """Take a row from each of as many equal stretches as `picked` holds, and shuffle them."""
    for i in range(len(picked)):
        start, end = i * len(rows) // len(picked), (i + 1) * len(rows) // len(picked)
        place = below(derive(seed, 2 * i), i + 1)
        picked[i] = picked[place]
        picked[place] = rows[start + below(derive(seed, 2 * i + 1), end - start)]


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
