"""The model file: data only, versioned and checksummed. `docs/model-file.md` describes it."""

import hashlib
import struct
from typing import NamedTuple, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import ValidationError

from service.errors import InvalidInput
from service.forest.binning import N_QUANTILES, Bins
from service.forest.forest import Forest, checked_forest
from service.forest.trees import Trees
from service.model.ensemble import Ensemble
from service.model.features import n_levels_of
from service.model.file.manifest import IntervalFacts, Manifest, check_manifest
from service.model.intervals import CHANCES, IntervalModel
from service.model.linear import Basis, Linear, Terms
from service.model.model import Model
from service.model.params import count_members
from service.model.reports import Details, Summary
from service.model.target import Target
from service.settings import Settings
from service.tabular.encoding.schema import Schema

MAGIC, FORMAT_VERSION = b"\x89FOREST\n", 1
HEADER = struct.Struct("<8sI32s")  # the magic, the version, and the SHA-256 of all that follows

Group = TypeVar("Group", Trees, Bins, Basis)
DTYPES: dict[type, tuple[str, ...]] = {
    Trees: ("u1", "u2", "u2", "f4", "u2", "u2", "f8", "u2"),
    Bins: ("f8", "i8", "i4"),
    Basis: ("i8", "f8", "f8", "i8", "i8"),
}
NARROW_DTYPES = (np.dtype("u1"), np.dtype("u2"))


class Contents(NamedTuple):
    summary: Summary
    details: Details
    schema: Schema
    target: Target
    ensemble: Ensemble
    calibration: IntervalModel | None
    quantiles: np.ndarray


def save_model(contents: Contents) -> bytes:
    ensemble, calibration = contents.ensemble, contents.calibration
    arrays = {"landmarks": contents.quantiles}
    groups: list[tuple[str, Trees | Bins | Basis]] = []
    if ensemble.forest is not None:
        groups += [("forest", ensemble.forest.trees), ("forest", ensemble.forest.bins)]
    if ensemble.linear is not None:
        groups.append(("linear", ensemble.linear.terms.basis))
        arrays["linear.coefficients"] = ensemble.linear.coefficients
    intervals = None
    if calibration is not None:
        groups += [("intervals", calibration.forest.trees), ("intervals", calibration.forest.bins)]
        arrays["intervals.ratios"] = calibration.ratios
        intervals = IntervalFacts(n_trees=calibration.forest.n_trees, floor=calibration.floor)
    for prefix, group in groups:
        arrays |= {f"{prefix}.{name}": array for name, array in group._asdict().items()}
    manifest = Manifest(
        summary=contents.summary,
        details=contents.details,
        features=contents.schema,
        target=contents.target,
        intervals=intervals,
    )
    arrays["manifest"] = np.frombuffer(manifest.model_dump_json().encode(), np.uint8)
    return sealed(safetensors.numpy.save({name: narrowed(a) for name, a in arrays.items()}))


def sealed(body: bytes) -> bytes:
    return HEADER.pack(MAGIC, FORMAT_VERSION, hashlib.sha256(body).digest()) + body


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


def load_model(data: bytes, settings: Settings) -> Model:
    """The file is untrusted: whatever a kernel will index by is checked here."""
    try:
        return Model(*read_contents(Shelf(unsealed(data)), settings))
    except ValidationError as error:
        reason = "its description is not valid at " + ".".join(map(str, error.errors()[0]["loc"]))
    except (safetensors.SafetensorError, KeyError, TypeError):
        reason = "its arrays are not all there"
    except (ValueError, OverflowError) as error:
        reason = str(error)
    raise InvalidInput(
        "invalid_model_file",
        f"This is not a usable model file: {reason[:200]}. Export it again, in the native format.",
    )


def unsealed(data: bytes) -> bytes:
    if len(data) < HEADER.size or not data.startswith(MAGIC):
        raise ValueError("it does not begin like one")
    _, version, checksum = HEADER.unpack_from(data)
    if version != FORMAT_VERSION:
        raise InvalidInput(
            "unknown_model_format",
            f"The model file has format version {version}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade the service.",
        )
    body = data[HEADER.size :]
    if hashlib.sha256(body).digest() != checksum:
        raise ValueError("it fails its checksum, so it was cut short or altered")
    return body


class Shelf:
    """A file's arrays, handed out in the types that the kernels were compiled for."""

    def __init__(self, body: bytes) -> None:
        self.arrays = safetensors.numpy.load(body)

    def take(self, name: str, dtype: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
        array = self.arrays.pop(name)
        fits = array.dtype == dtype or (array.dtype in NARROW_DTYPES and dtype != "u1")
        if not fits or array.shape != (shape or (array.size,)):
            raise ValueError(f"its array {name} has the wrong type or shape")
        return np.require(array, dtype, ["C", "A", "W"])

    def take_group(self, prefix: str, group: type[Group]) -> Group:
        fields = zip(group._fields, DTYPES[group], strict=True)
        return group._make(self.take(f"{prefix}.{name}", dtype) for name, dtype in fields)

    def take_forest(
        self, prefix: str, n_trees: int, n_classes: int, n_levels: np.ndarray
    ) -> Forest:
        bins = self.take_group(prefix, Bins)
        if not np.array_equal(bins.n_levels, n_levels):
            raise ValueError("its trees do not fit its columns")
        return checked_forest(self.take_group(prefix, Trees), bins, n_trees, n_classes)


def read_contents(shelf: Shelf, settings: Settings) -> Contents:
    manifest = Manifest.model_validate_json(shelf.take("manifest", "u1").tobytes())
    check_manifest(manifest)
    params, n_classes = manifest.summary.params, manifest.target.n_classes
    n_levels = n_levels_of(manifest.features)
    forest = linear = calibration = None
    if n_trees := count_members(params, "tree"):
        forest = shelf.take_forest("forest", n_trees, n_classes, n_levels)
    if n_linear := count_members(params, "linear"):
        terms = Terms(shelf.take_group("linear", Basis), params.degree)
        shape = (n_linear, max(n_classes, 1), terms.count)
        coefficients = shelf.take("linear.coefficients", "f8", shape)
        linear = Linear(terms, coefficients, params.voting == "hard")
        check_linear(linear, len(n_levels))
    if manifest.intervals is not None:
        ratios = shelf.take("intervals.ratios", "f8", CHANCES.shape)
        if not (np.abs(ratios) < 1e150).all() or (np.diff(ratios) < 0).any():
            raise ValueError("its intervals are not valid")
        sizes = shelf.take_forest("intervals", manifest.intervals.n_trees, 0, n_levels)
        if sizes.trees.values.min() + manifest.intervals.floor < 0:
            raise ValueError("its intervals have a negative width")
        calibration = IntervalModel(sizes, manifest.intervals.floor, ratios)
    quantiles = shelf.take("landmarks", "f8", (len(n_levels), 1 + N_QUANTILES))
    check_quantiles(quantiles, manifest.features)
    if shelf.arrays:
        raise ValueError("it holds arrays that belong to nothing")
    ensemble = Ensemble(params, forest, linear)
    return Contents(
        manifest.summary,
        manifest.details,
        manifest.features,
        manifest.target,
        ensemble,
        calibration,
        quantiles,
    )


def check_quantiles(quantiles: np.ndarray, schema: Schema) -> None:
    sound = not np.isinf(quantiles).any() and not any(
        ((values < 0) | (values >= len(spec.levels))).any()
        for spec, values in zip(schema.columns, quantiles, strict=True)
        if spec.levels is not None
    )
    if not sound:
        raise ValueError("its typical values are not valid")


def check_linear(linear: Linear, n_features: int) -> None:
    basis = linear.terms.basis
    features = np.concatenate([basis.numbers, basis.flagged])
    sound = (
        len(basis.numbers) == len(basis.centres) == len(basis.scales)
        and len(basis.flagged) == len(basis.flag_codes)
        and ((features >= 0) & (features < n_features)).all()
        and (basis.scales > 0).all()
        and all(np.isfinite(a).all() for a in (basis.centres, basis.scales, linear.coefficients))
    )
    if not sound:
        raise ValueError("its linear members are not valid")
