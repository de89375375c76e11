"""A tree model as an ONNX graph that needs nothing from this service.

A forest or a chain goes in one `TreeEnsemble`, whose leaves hold row numbers in a table of
predictions: a leaf there has only one target, and ours may have one per class. Levels become each
order's own ranks before the trees, so that every split is a comparison; ONNX Runtime can misroute
missing values under nested set splits.
"""

from typing import Any

import numpy as np

from service.errors import InvalidInput
from service.forest.boosting.losses import predictions_of
from service.forest.forest import Forest
from service.forest.trees import leaf_numbers, unpack
from service.model.calendar import CYCLES
from service.model.chains import Chains
from service.model.ensemble import OfTrees
from service.model.explanation import forests_of
from service.model.features import Features
from service.model.file.onnx_graph import Graph, Traced
from service.model.model import Model
from service.model.output import Output
from service.tabular.encoding.encoder import Encoder
from service.tabular.encoding.schema import ColumnSpec, Schema
from service.tabular.names import quoted
from service.tabular.parsing.levels import spelled
from service.tabular.parsing.missing import Missing

OUTPUTS = ("predictions", "probabilities")
# Protocol Buffers stop at 2 GiB.
MOST_BYTES, BYTES_PER_NODE = 2_000_000_000, 24


def to_onnx(model: Model) -> bytes:
    check_size(forests_of(model, "ONNX export"))
    for name in set(model.summary.features) & set(OUTPUTS[: 2 if model.classes else 1]):
        raise InvalidInput(
            "not_applicable",
            f"In ONNX an input cannot share its name with an output. Rename {quoted(name)}.",
        )
    for spec in model.schema.columns:
        if spec.kind == "text":
            raise InvalidInput(
                "not_applicable",
                f"ONNX cannot split the text of {quoted(spec.name)} into words as the service "
                "does. Train with that column in `exclude`, or export the native format.",
            )
    graph = Graph(model.summary.features)
    sums = model.ensemble.total(lambda members: summed_votes(graph, members))
    values = model.output.outputs(sums, model.n_members).name
    outputs: dict[str, tuple[np.dtype, list[Any]]] = {}
    if model.classes is None:
        graph.add("Reshape", [values, graph.constant(np.array([-1]))], output="predictions")
        outputs["predictions"] = (np.dtype(np.float64), ["n"])
    else:
        graph.add("Identity", [values], output="probabilities")
        labels = np.array(model.classes, object if isinstance(model.classes[0], str) else None)
        codes = add_codes(graph, model.output, values)
        graph.add("Gather", [graph.constant(labels), codes], output="predictions")
        outputs["predictions"] = (labels.dtype, ["n"])
        outputs["probabilities"] = (np.dtype(np.float64), ["n", len(labels)])
    return graph.serialise(model.schema, outputs)


def check_size(forests: list[Forest]) -> None:
    n_bytes = 0
    for forest in forests:
        n_rows = int((~pure_leaves(forest)).sum()) if forest.width > 1 else len(forest.trees.values)
        n_cells = (forest.width + n_rows) * forest.width + len(forest.trees.orders)
        n_bytes += 8 * n_cells + BYTES_PER_NODE * len(forest.trees.kinds)
    if n_bytes > MOST_BYTES:
        raise InvalidInput(
            "model_too_large",
            "An ONNX file holds at most 2 GiB. Train with fewer members or a larger node size.",
        )


def summed_votes(graph: Graph, members: OfTrees) -> Any:
    if not isinstance(members, Chains):
        return summed_leaves(graph, members.features, members.forest)
    first, *others = [
        predictions_of(summed_leaves(graph, members.features, chain) + base, chain.n_classes)
        for chain, base in zip(members.chains, members.bases, strict=True)
    ]
    return sum(others, first)


def summed_leaves(graph: Graph, features: Features, forest: Forest) -> Any:
    rows, table = leaf_table(forest)
    leaves = add_trees(graph, forest, *add_features(graph, features, forest), rows)
    indexes = graph.add("Cast", [leaves], to=graph.types.INT64)
    values: Any = Traced(graph, graph.add("Gather", [graph.constant(table), indexes]))
    return np.sum(values, axis=1)


def add_codes(graph: Graph, output: Output, probabilities: str) -> str:
    """As `Output.codes`."""
    if output.threshold is None:
        # A tie goes to the first class, whichever way rounding tips it.
        nudge = graph.constant(np.arange(output.n_classes) * 1e-14)
        return graph.add("ArgMax", [graph.add("Sub", [probabilities, nudge])], axis=1, keepdims=0)
    positive, negative = (
        graph.constant(np.array(c)) for c in (output.positive, 1 - output.positive)
    )
    chance = graph.add("Gather", [probabilities, positive], axis=1)
    flagged = graph.add("GreaterOrEqual", [chance, graph.constant(np.array(output.threshold))])
    return graph.add("Where", [flagged, positive, negative])


def add_features(graph: Graph, features: Features, forest: Forest) -> tuple[str, np.ndarray]:
    """The trees' input, and where each feature starts in it. Levels take a column per order."""
    parts, widths = [], []
    ordered_by = np.unique(forest.routes.order_starts, return_index=True)[1]
    schema = features.schema
    conventions = schema.conventions
    missing = Missing(conventions.missing, conventions.case_sensitive, conventions.decimal)
    markers = missing.numbers.tolist()
    for feature, column in enumerate(features.columns.tolist()):
        spec = schema.columns[column]
        if spec.levels is None:
            values = blanked(graph, spec.name, markers if spec.kind == "numeric" else [])
            if part := features.parts.get(feature):
                values = CYCLES[part].of(Traced(graph, values)).name
            parts.append(values)
            widths.append(1)
            continue
        codes = spellings_of(spec, schema)
        unseen = forest.bins.n_levels[feature]
        code = graph.add(
            "LabelEncoder",
            [graph.add("Reshape", [spec.name, graph.constant(np.array([-1]))])],
            keys_strings=["", *codes],
            values_int64s=np.array([unseen, *codes.values()]),
            default_int64=int(unseen),
        )
        ranks = np.zeros((unseen + 1, len(ordered_by)), np.float32)
        ranks[:-1] = np.array([forest.level_ranks(t, feature) for t in ordered_by]).T
        ranks[ranks == 0] = np.nan
        found = graph.add("Gather", [graph.constant(ranks), code])
        parts.append(graph.add("Cast", [found], to=graph.types.DOUBLE))
        widths.append(len(ordered_by))
    return graph.add("Concat", parts, axis=1), np.cumsum(widths) - widths


def blanked(graph: Graph, values: str, markers: list[float]) -> str:
    """With NaN for the numbers that the dataset was told are missing, as the service reads them."""
    for marker in markers:
        is_marker = graph.add("Equal", [values, graph.constant(np.array(marker))])
        values = graph.add("Where", [is_marker, graph.constant(np.array(np.nan)), values])
    return values


def spellings_of(spec: ColumnSpec, schema: Schema) -> dict[str, int]:
    """Each level, and those of its usual changes of case that the service would take for it."""
    texts = [spelled(level) for level in spec.levels or ()]
    codes = {text: code for code, text in enumerate(texts)}
    variants = {case(text) for text in texts for case in (str.lower, str.upper, str.title)}
    if others := sorted(variants - codes.keys()):
        encoder = Encoder(schema.model_copy(update={"columns": [spec]}))
        found = encoder.encode_columns({spec.name: others}).matrix[:, 0]
        codes |= {text: int(code) for text, code in zip(others, found, strict=True) if code >= 0}
    return codes


def pure_leaves(forest: Forest) -> np.ndarray:
    """Multiclass leaves that give their whole vote to one class."""
    return (forest.trees.n_values == 1) & (forest.trees.values[forest.outputs.starts[:-1]] == 1)


def leaf_table(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Each leaf's row in a table of predictions, and the table. Pure leaves share their rows."""
    if forest.width == 1:
        values, rows = np.unique(forest.trees.values, return_inverse=True)
        return rows, values.reshape(-1, 1)
    mixed = np.flatnonzero(~pure_leaves(forest))
    rows = forest.trees.classes[forest.outputs.starts[:-1]].astype(np.int64)
    rows[mixed] = forest.width + np.arange(len(mixed))
    return rows, np.concatenate([np.eye(forest.width), forest.leaf_values(mixed)])


def add_trees(
    graph: Graph, forest: Forest, features: str, first_columns: np.ndarray, rows: np.ndarray
) -> str:
    """Shaped (n, trees): the table row that each tree sends each input to."""
    words, roots, bins = forest.routes.nodes, forest.routes.roots, forest.bins
    tree_of_node = np.repeat(np.arange(forest.n_trees), np.diff(roots))
    is_leaf = words < 0
    # A tree of one leaf gets a split with that leaf on both sides.
    is_branch = ~is_leaf
    is_branch[roots[:-1]] = True
    positions = np.flatnonzero(is_branch)
    dummy = is_leaf[positions]
    splits = unpack(np.where(dummy, 0, words[positions]))
    lefts = np.where(dummy, positions, splits.left_children)
    rights = np.where(dummy, positions, lefts + 1)
    branch_numbers = np.cumsum(is_branch) - 1
    numbers = np.where(is_leaf, leaf_numbers(words), branch_numbers)

    of_levels = bins.n_levels[splits.features] > 0
    places = np.where(of_levels | (splits.cuts == 0), 0, bins.starts[splits.features] + splits.cuts)
    thresholds = np.where(of_levels, splits.cuts, np.append(-np.inf, bins.thresholds)[places])
    orders = forest.routes.order_starts // forest.routes.order_offsets[-1]
    leaf_trees = np.empty(len(rows), np.int64)
    leaf_trees[leaf_numbers(words[is_leaf])] = tree_of_node[is_leaf]
    return graph.add(
        "TreeEnsemble",
        [features],
        n_targets=forest.n_trees,
        aggregate_function=1,  # the sum, of one leaf per target
        tree_roots=branch_numbers[roots[:-1]],
        nodes_featureids=first_columns[splits.features]
        + of_levels * orders[tree_of_node[positions]],
        nodes_modes=graph.tensor(np.zeros(len(positions), np.uint8)),  # less than or equal
        nodes_splits=graph.tensor(thresholds.astype(np.float64)),
        nodes_missing_value_tracks_true=~splits.missing_right,
        nodes_truenodeids=numbers[lefts],
        nodes_trueleafs=is_leaf[lefts],
        nodes_falsenodeids=numbers[rights],
        nodes_falseleafs=is_leaf[rights],
        leaf_targetids=leaf_trees,
        leaf_weights=graph.tensor(rows.astype(np.float64)),
    )
