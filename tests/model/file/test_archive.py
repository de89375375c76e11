"""A model file is untrusted: an altered one is refused, or else harmless."""

import copy
import json
import os
import pickle
import struct

import numpy as np
import pytest
import safetensors.numpy
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from service.errors import InvalidInput
from service.model.curves import partial_dependence
from service.model.file.archive import HEADER, load_model, sealed
from service.model.file.packing import safetensors_pieces
from tests.model.exercise import exercise
from tests.training.harness import SETTINGS, fit, mixed_table, signal_table

# For a longer search: NUMBA_BOUNDSCHECK=1 FOREST_TEST_SEEDS=300 pytest tests/model/file
N_ALTERATIONS = 20 * int(os.environ.get("FOREST_TEST_SEEDS", "10"))
VARIANTS = {
    "two classes": (2, {"holdout_fraction": 0.2, "grid": {"max_depth": [2, 5]}}),
    "many classes": (4, {"cv_folds": 2}),
    "regression": (0, {"variance_repeats": 2}),
    "linear classes": (3, {"learners": ["linear", "tree"], "degree": 2}),
    "linear regression": (0, {"learners": ["linear"]}),
    "boosted regression": (0, {"learners": ["boosted"], "max_rounds": 5}),
    "blended classes": (3, {"preset": "best"}),
}
ODD_NUMBERS = [
    0,
    1,
    -1,
    2,
    3,
    7,
    255,
    65_535,
    2**31 - 1,
    2**62,
    1e-320,
    1e30,
    -1e308,
    np.inf,
    np.nan,
]
ODD_VALUES = [None, True, 0, -1, 2, 31, 10**30, 0.5, 1e308, "", "auto", "numeric", "time", [], {}]


@pytest.fixture(scope="module", params=VARIANTS)
def archive(request):
    n_classes, fields = VARIANTS[request.param]
    size = {} if "preset" in fields else {"n_estimators": 3}
    return fit(mixed_table(80, n_classes), **size, **fields).trained.archive


def arrays_of(archive):
    return {name: a.copy() for name, a in safetensors.numpy.load(archive[HEADER.size :]).items()}


def test_a_files_arrays_are_written_as_the_safetensors_library_writes_them():
    arrays = {
        "odd": np.arange(3, dtype=np.uint8),
        "empty": np.zeros((0, 10), np.float32),
        "by column": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        "strided": np.arange(9, dtype=np.uint16)[::2],
        "swapped": np.arange(3, dtype=">f8"),
    }
    plain = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    assert b"".join(safetensors_pieces(arrays)) == safetensors.numpy.save(plain)


def resealed(arrays):
    return sealed(safetensors.numpy.save(arrays))


def is_refused(data):
    """A file that loads must come through every method unharmed."""
    try:
        model = load_model(data, SETTINGS)
    except InvalidInput:
        return True
    values = [np.nan, 0, 1, 2, 5, -1.5, 1.7e9, 1e300]
    exercise(model, np.random.default_rng(0).choice(values, (20, len(model.summary.features))))
    return False


def test_a_file_that_is_only_packed_anew_loads(archive):
    assert not is_refused(resealed(arrays_of(archive)))


def test_a_changed_or_cut_file_fails_its_checksum(archive):
    for place in [*range(HEADER.size), *range(HEADER.size, len(archive), 211)]:
        changed = archive[:place] + bytes([archive[place] ^ 1]) + archive[place + 1 :]
        assert is_refused(changed) and is_refused(archive[:place])


def test_a_cut_or_longer_file_is_refused_even_with_a_valid_checksum(archive):
    body = archive[HEADER.size :]
    assert all(is_refused(sealed(body[:length])) for length in range(0, len(body), 211))
    assert is_refused(sealed(body + b"\0")) and is_refused(sealed(pickle.dumps([])))


def test_a_file_from_a_newer_release_says_so(archive):
    with pytest.raises(InvalidInput, match="version 3"):
        load_model(archive[:8] + struct.pack("<I", 3) + archive[12:], SETTINGS)


def test_an_array_that_is_absent_stray_or_of_another_length_is_refused(archive):
    arrays = arrays_of(archive)
    assert is_refused(resealed(arrays | {"stray": np.zeros(1)}))
    for name, array in arrays.items():
        assert is_refused(resealed({key: arrays[key] for key in arrays.keys() - {name}})), name
        for length in {0, len(array) - 1, len(array) + 1} - {-1, len(array)}:
            other = np.resize(array, (length, *array.shape[1:]))
            assert is_refused(resealed(arrays | {name: other})), (name, length)


def altered_array(array, random):
    dtypes = [array.dtype] * 3 + ["u2", "i8", "f8", "f4", "?"]
    with np.errstate(all="ignore"):
        array = array.astype(dtypes[random.integers(len(dtypes))])
        places = random.integers(array.size, size=random.choice([1, 1, 2, array.size]))
        odd = np.array(random.choice(ODD_NUMBERS)).astype(array.dtype)
    array.flat[places] = odd if random.random() < 0.6 else array.flat[places[::-1] - 1]
    return array


def test_altered_arrays_are_refused_or_harmless(archive):
    arrays, random = arrays_of(archive), np.random.default_rng(0)
    names = sorted(name for name, array in arrays.items() if array.size and name != "manifest")
    refused = [
        is_refused(resealed(arrays | {name: altered_array(arrays[name], random)}))
        for name in random.choice(names, N_ALTERATIONS).tolist()
    ]
    assert any(refused) and not all(refused)


def alter_somewhere(node, random):
    key = random.choice(list(node)).item() if isinstance(node, dict) else random.integers(len(node))
    if isinstance(node[key], dict | list) and node[key] and random.random() < 0.85:
        alter_somewhere(node[key], random)
    elif random.random() < 0.2:
        del node[key]
    else:
        node[key] = ODD_VALUES[random.integers(len(ODD_VALUES))]


def with_manifest(arrays, manifest):
    return resealed(arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})


def test_an_altered_description_is_refused_or_harmless(archive):
    arrays, random, refused = arrays_of(archive), np.random.default_rng(0), []
    original = json.loads(arrays["manifest"].tobytes())
    for _ in range(N_ALTERATIONS):
        manifest = copy.deepcopy(original)
        alter_somewhere(manifest, random)
        refused.append(is_refused(with_manifest(arrays, manifest)))
    assert any(refused) and not all(refused)


@pytest.mark.parametrize(
    "alter",
    [
        lambda manifest: manifest["summary"]["metrics"]["oob"]["confusion_matrix"][0].pop(),
        lambda manifest: manifest["summary"]["metrics"]["oob"]["per_class"].pop(),
        lambda manifest: manifest["details"]["roc"]["oob"]["fpr"].pop(),
        lambda manifest: manifest["details"]["impurity"]["importances"].pop(),
        lambda manifest: manifest["summary"]["classes"].reverse(),
        lambda manifest: manifest["summary"]["params"].update(n_estimators=2**31 - 1),
        lambda manifest: manifest["summary"].update(n_rows=10**30),
    ],
)
def test_a_description_that_contradicts_itself_is_refused(alter):
    arrays = arrays_of(fit(signal_table(50), n_estimators=5).trained.archive)
    manifest = json.loads(arrays["manifest"].tobytes())
    alter(manifest)
    assert is_refused(with_manifest(arrays, manifest))


@pytest.mark.parametrize("n_classes", [0, 2, 8])
def test_a_model_takes_at_most_a_fifth_of_scikit_learns_pickle(n_classes):
    table = signal_table(2000, n_classes)
    params = {"n_estimators": 100, "min_samples_split": 2, "max_features": 2}
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    peer = kind(random_state=0, **params).fit(table.drop("y"), table["y"])
    assert 5 * len(fit(table, **params).trained.archive) <= len(pickle.dumps(peer))


def test_a_wide_models_description_is_packed_and_checked():
    matrix = np.random.default_rng(0).normal(size=(2500, 60))
    table = {f"x{index}": column for index, column in enumerate(matrix)} | {"y": matrix[0] > 0}
    outcome = fit(table, n_estimators=10)
    assert len(outcome.trained.archive) < 200 * len(matrix)
    assert outcome.model.details == outcome.details
    assert len(partial_dependence(outcome.model, "x0").grid) == 32
    arrays = arrays_of(outcome.trained.archive)
    for size in (0, 10**12, int(arrays["packed.size"][0]) - 1):
        assert is_refused(resealed(arrays | {"packed.size": np.array([size])}))
    assert is_refused(resealed(arrays | {"packed.bytes": arrays["packed.bytes"][:-9]}))
