"""The model file: data only, versioned and checksummed. `docs/model-file.md` describes it."""

import hashlib
import json
import struct
from dataclasses import replace

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import ValidationError

from service.errors import InvalidInput
from service.forest.binning import N_QUANTILES
from service.model.ensemble import Ensemble
from service.model.features import Features
from service.model.file.arrays import CODECS, ArrayReader, narrowed, prefixes_of, tree_arrays
from service.model.file.manifest import IntervalFacts, Manifest, check_manifest
from service.model.file.monitoring import monitoring_arrays, read_monitoring
from service.model.file.packing import packed, safetensors_pieces, unpacked
from service.model.file.upgrades import FORMAT_VERSION, upgrade_file
from service.model.intervals import CHANCES, IntervalModel
from service.model.model import Model
from service.model.parts import parts_of
from service.settings import Settings
from service.tabular.encoding.schema import Schema

MAGIC = b"\x89FOREST\n"
HEADER = struct.Struct("<8sI32s")  # the magic, the version, and the SHA-256 of all that follows


def save_model(model: Model) -> bytes:
    arrays = {
        "quantiles": model.quantiles,
        "features.columns": model.features.columns,
        "features.transforms": model.features.transforms,
    }
    arrays |= monitoring_arrays(model)
    parts = model.ensemble.parts
    for part, members, prefix in zip(
        parts, model.ensemble.members, prefixes_of(parts), strict=True
    ):
        arrays |= CODECS[part.learner].write(members, prefix)
    facts = None
    if intervals := model.interval_model:
        arrays |= tree_arrays(intervals.sizes, "intervals") | {"intervals.ratios": intervals.ratios}
        facts = IntervalFacts(
            n_trees=intervals.sizes.forest.n_trees,
            padding=intervals.padding,
            never_negative=intervals.never_negative,
        )
    manifest = Manifest(
        summary=model.summary,
        details=model.details,
        columns=model.schema,
        target=model.target,
        output=model.output,
        intervals=facts,
    )
    arrays["manifest"] = np.frombuffer(manifest.model_dump_json().encode(), np.uint8)
    return sealed(*safetensors_pieces(packed({name: narrowed(a) for name, a in arrays.items()})))


def relabelled(data: bytes, name: str | None, tags: dict[str, str]) -> bytes:
    """A stored model's file with this name and these tags, in the present format."""
    model = load_model(data, Settings.model_construct())
    summary = model.summary.model_copy(update={"name": name, "tags": tags})
    return save_model(replace(model, summary=summary))


def sealed(*body: bytes | memoryview, version: int = FORMAT_VERSION) -> bytes:
    digest = hashlib.sha256()
    for piece in body:
        digest.update(piece)
    return b"".join([HEADER.pack(MAGIC, version, digest.digest()), *body])


def load_model(data: bytes, settings: Settings) -> Model:
    """The file is untrusted: whatever a kernel will index by is checked here."""
    try:
        version, body = unsealed(data)
        reader = ArrayReader(unpacked(safetensors.numpy.load(body)))
        model = read_model(reader, read_manifest(reader, version))
        model.encoder  # noqa: B018 (built now, so that no prediction waits for it)
        return model
    except ValidationError as error:
        reason = "its description is not valid at " + ".".join(map(str, error.errors()[0]["loc"]))
    except (safetensors.SafetensorError, LookupError, TypeError, AttributeError, RecursionError):
        reason = "its parts are not all there"
    except (ValueError, OverflowError) as error:
        reason = str(error)
    raise InvalidInput(
        "invalid_model_file",
        f"This is not a usable model file: {reason[:200]}. Export it again, in the native format.",
    )


def unsealed(data: bytes) -> tuple[int, bytes]:
    if len(data) < HEADER.size or not data.startswith(MAGIC):
        raise ValueError("it does not begin like one")
    _, version, checksum = HEADER.unpack_from(data)
    if not 1 <= version <= FORMAT_VERSION:
        raise InvalidInput(
            "unknown_model_format",
            f"The model file has format version {version}, and this release reads versions up to "
            f"{FORMAT_VERSION}. Upgrade the service.",
        )
    body = data[HEADER.size :]
    if hashlib.sha256(body).digest() != checksum:
        raise ValueError("it fails its checksum, so it was cut short or altered")
    return version, body


def read_manifest(reader: ArrayReader, version: int) -> Manifest:
    text = reader.take("manifest", "u1").tobytes()
    if version < FORMAT_VERSION:
        upgrade_file(stored := json.loads(text), reader.arrays, version)
        text = json.dumps(stored).encode()
    manifest = Manifest.model_validate_json(text)
    check_manifest(manifest)
    return manifest


def read_model(reader: ArrayReader, manifest: Manifest) -> Model:
    params, schema = manifest.summary.params, manifest.columns
    columns = reader.take("features.columns", "i4")
    features = Features(schema, columns, reader.take("features.transforms", "i4", columns.shape))
    features.check()
    # Each member has a leaf or a coefficient, so a false count cannot make these lists long.
    if params.n_estimators > sum(array.size for array in reader.arrays.values()):
        raise ValueError("it lacks some of its members")
    parts = parts_of(params, manifest.summary.parts)
    members = [
        CODECS[part.learner].read(reader, prefix, part, manifest.target.n_classes, features)
        for part, prefix in zip(parts, prefixes_of(parts), strict=True)
    ]
    intervals = read_intervals(reader, manifest.intervals, features) if manifest.intervals else None
    quantiles = reader.take("quantiles", "f8", (len(schema.columns), 1 + N_QUANTILES))
    check_quantiles(quantiles, schema)
    histograms, sketch = read_monitoring(reader, schema)
    if reader.arrays:
        raise ValueError("it holds arrays that belong to nothing")
    return Model(
        summary=manifest.summary,
        details=manifest.details,
        schema=schema,
        target=manifest.target,
        features=features,
        ensemble=Ensemble(params, parts, members),
        output=manifest.output,
        interval_model=intervals,
        quantiles=quantiles,
        histograms=histograms,
        sketch=sketch,
    )


def read_intervals(reader: ArrayReader, facts: IntervalFacts, features: Features) -> IntervalModel:
    ratios = reader.take("intervals.ratios", "f8", CHANCES.shape)
    if not (np.abs(ratios) < 1e150).all() or (np.diff(ratios) < 0).any():
        raise ValueError("its intervals are not valid")
    sizes = reader.take_trees("intervals", facts.n_trees, 0, features)
    if sizes.forest.trees.values.min() + facts.padding < 0:
        raise ValueError("its intervals have a negative width")
    return IntervalModel(sizes, facts.padding, ratios, facts.never_negative)


def check_quantiles(quantiles: np.ndarray, schema: Schema) -> None:
    sound = not np.isinf(quantiles).any() and not any(
        ((values < 0) | (values >= len(spec.levels))).any()
        for spec, values in zip(schema.columns, quantiles, strict=True)
        if spec.levels is not None
    )
    if not sound:
        raise ValueError("its typical values are not valid")
