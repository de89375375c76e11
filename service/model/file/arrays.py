"""Each learner's members as a file's arrays, and back, with every check that kernels rely on."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from service.forest.binning import Bins
from service.forest.forest import checked_forest
from service.forest.trees import Trees
from service.model.ensemble import Members, TreeMembers
from service.model.features import Features
from service.model.linear import Basis, Linear, Terms
from service.model.params import Learner, ModelParams, count_members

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
        self, prefix: str, n_trees: int, n_classes: int, features: Features
    ) -> TreeMembers:
        bins = self.take_group(prefix, Bins)
        if not np.array_equal(bins.n_levels, features.n_levels):
            raise ValueError("its trees do not fit its columns")
        trees = self.take_group(prefix, Trees)
        return TreeMembers(checked_forest(trees, bins, n_trees, n_classes), features)


def named(prefix: str, *groups: Trees | Bins | Basis) -> Arrays:
    return {f"{prefix}.{name}": a for group in groups for name, a in group._asdict().items()}


def tree_arrays(members: TreeMembers, prefix: str = "forest") -> Arrays:
    return named(prefix, members.forest.trees, members.forest.bins)


def read_trees(
    reader: ArrayReader, params: ModelParams, n_classes: int, features: Features
) -> TreeMembers:
    return reader.take_trees("forest", count_members(params, "tree"), n_classes, features)


def linear_arrays(members: Linear) -> Arrays:
    return named("linear", members.terms.basis) | {"linear.coefficients": members.coefficients}


def read_linear(
    reader: ArrayReader, params: ModelParams, n_classes: int, features: Features
) -> Linear:
    terms = Terms(basis := reader.take_group("linear", Basis), params.degree)
    shape = (count_members(params, "linear"), max(n_classes, 1), terms.count)
    coefficients = reader.take("linear.coefficients", "f8", shape)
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
    return Linear(terms, coefficients, params.voting == "hard")


class Codec(NamedTuple):
    write: Callable[[Any], Arrays]
    read: Callable[[ArrayReader, ModelParams, int, Features], Members]


CODECS: dict[Learner, Codec] = {
    "tree": Codec(tree_arrays, read_trees),
    "linear": Codec(linear_arrays, read_linear),
}
