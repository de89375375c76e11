"""Each learner's members as a file's arrays, and back, with every check that kernels rely on."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from service.forest.binning import Bins
from service.forest.forest import checked_forest, width_of
from service.forest.trees import Trees
from service.model.chains import Chains
from service.model.ensemble import Members, OfTrees, TreeMembers
from service.model.features import Features
from service.model.linear import Basis, Linear, Terms
from service.model.params import Learner
from service.model.parts import Part

Arrays = dict[str, np.ndarray]
Group = TypeVar("Group", Trees, Bins, Basis)
DTYPES: dict[type, tuple[str, ...]] = {
    Trees: ("u1", "u2", "u2", "f4", "u2", "u2", "f8", "u2"),
    Bins: ("f8", "i8", "i4"),
    Basis: ("i8", "f8", "f8", "i8", "i8"),
}
NARROW_DTYPES = (np.dtype("u1"), np.dtype("u2"))


def narrowed(array: np.ndarray) -> np.ndarray:
    """In one or two bytes an element, where that loses nothing. Most weights are small counts."""
    for dtype in NARROW_DTYPES:
        if dtype.itemsize < array.itemsize and array.size:
            with np.errstate(invalid="ignore"):
                first = array.reshape(-1)[:256]
                if (first.astype(dtype) == first).all() and (
                    (narrow := array.astype(dtype)) == array
                ).all():
                    return narrow
    return array


class ArrayReader:
    """A file's arrays, handed out once each, in the types that the kernels were compiled for."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    def take(self, name: str, dtype: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
        array = self.arrays.pop(name)
        fits = array.dtype == dtype or (array.dtype in NARROW_DTYPES and dtype != "u1")
        if not fits or array.shape != (shape or (array.size,)):
            raise ValueError(f"its array {name} has the wrong type or shape")
        return np.require(array, dtype, ["C", "A", "W"])

    def take_group(self, prefix: str, group: type[Group]) -> Group:
        fields = zip(group._fields, DTYPES[group], strict=True)
        return group._make(self.take(f"{prefix}.{name}", dtype) for name, dtype in fields)

    def take_trees(
        self, prefix: str, n_trees: int, n_classes: int, features: Features, n_chains: int = 0
    ) -> TreeMembers:
        bins = self.take_group(prefix, Bins)
        if not np.array_equal(bins.n_levels, features.n_levels):
            raise ValueError("its trees do not fit its columns")
        trees = self.take_group(prefix, Trees)
        return TreeMembers(checked_forest(trees, bins, n_trees, n_classes, n_chains), features)


def named(prefix: str, *groups: Trees | Bins | Basis) -> Arrays:
    return {f"{prefix}.{name}": a for group in groups for name, a in group._asdict().items()}


def tree_arrays(members: OfTrees, prefix: str) -> Arrays:
    return named(prefix, members.forest.trees, members.forest.bins)


def read_trees(
    reader: ArrayReader, prefix: str, part: Part, n_classes: int, features: Features
) -> TreeMembers:
    return reader.take_trees(prefix, len(part.indexes), n_classes, features)


def chain_arrays(members: Chains, prefix: str) -> Arrays:
    return tree_arrays(members, prefix) | {f"{prefix}.bases": members.bases}


def read_chains(
    reader: ArrayReader, prefix: str, part: Part, n_classes: int, features: Features
) -> Chains:
    n_chains = len(part.indexes)
    bases = reader.take(f"{prefix}.bases", "f8", (n_chains, width_of(n_classes)))
    # Each tree has one more leaf than it has splits.
    n_trees = reader.arrays[f"{prefix}.weights"].size - reader.arrays[f"{prefix}.cuts"].size
    if not (np.abs(bases) <= 1e150).all() or n_trees > n_chains * part.params.max_rounds:
        raise ValueError("its boosted members are not valid")
    trees = reader.take_trees(prefix, n_trees, n_classes, features, n_chains)
    return Chains(trees.forest, features, bases)


def linear_arrays(members: Linear, prefix: str) -> Arrays:
    return named(prefix, members.terms.basis) | {f"{prefix}.coefficients": members.coefficients}


def read_linear(
    reader: ArrayReader, prefix: str, part: Part, n_classes: int, features: Features
) -> Linear:
    terms = Terms(basis := reader.take_group(prefix, Basis), part.params.degree)
    shape = (len(part.indexes), max(n_classes, 1), terms.count)
    coefficients = reader.take(f"{prefix}.coefficients", "f8", shape)
    columns = np.concatenate([basis.numbers, basis.flagged])
    sound = (
        len(basis.numbers) == len(basis.centres) == len(basis.scales)
        and len(basis.flagged) == len(basis.flag_codes)
        and ((columns >= 0) & (columns < features.n_columns)).all()
        and (basis.scales > 0).all()
        and all(np.isfinite(a).all() for a in (basis.centres, basis.scales, coefficients))
    )
    if not sound:
        raise ValueError("its linear members are not valid")
    return Linear(terms, coefficients, part.params.voting == "hard")


class Codec(NamedTuple):
    name: str
    write: Callable[[Any, str], Arrays]
    read: Callable[[ArrayReader, str, Part, int, Features], Members]


CODECS: dict[Learner, Codec] = {
    "tree": Codec("forest", tree_arrays, read_trees),
    "linear": Codec("linear", linear_arrays, read_linear),
    "boosted": Codec("boosted", chain_arrays, read_chains),
}


def prefixes_of(parts: list[Part]) -> list[str]:
    """What each part's arrays are named after. A learner's later parts are numbered from 2."""
    names = [CODECS[part.learner].name for part in parts]
    numbers = [names[: place + 1].count(name) for place, name in enumerate(names)]
    return [f"{name}{n if n > 1 else ''}" for name, n in zip(names, numbers, strict=True)]
