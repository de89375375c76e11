"""One tree, in the user's own columns and values."""

import json
from typing import Literal

import numpy as np
from pydantic import Field

from service.errors import InvalidInput, NotFound
from service.forest.forest import Forest
from service.forest.trees import leaf_numbers, unpack
from service.model.calendar import CYCLES
from service.model.chains import Chains
from service.model.ensemble import OfTrees
from service.model.features import Features
from service.model.model import Model
from service.model.output import with_first_class
from service.model.reports import Label, Reported
from service.settings import BYTES_PER_VALUE
from service.tabular.parsing.levels import spelled

MOST_NODES, MOST_VALUES = 100_000, 2_000_000
MOST_LEVELS_IN_A_RULE, DEEPEST_INDENT = 12, 100


class TreeNode(Reported):
    id: int
    depth: int
    weight: float = Field(description="Sampled rows that reached the node, by their weights.")
    value: list[float] = Field(
        description="Class shares, or the mean. In a `boosted` member, the step that the tree adds."
    )
    prediction: Label
    leaf: bool
    rule: str | None = Field(None, description="In words, which rows go left.")
    feature: str | None = None
    part: str | None = Field(None, description="The calendar part, word or `length` that is split.")
    threshold: float | None = Field(None, description="Values up to this one go left.")
    levels: list[Label] | None = Field(None, description="The levels that go left.")
    missing: Literal["left", "right"] | None = None
    left: int | None = Field(None, description="A node's id; null at a leaf or the depth limit.")
    right: int | None = None


class ReadableTree(Reported):
    index: int
    round: int | None = Field(None, description="Which of a `boosted` member's trees this is.")
    n_rounds: int | None = Field(None, description="How many trees that member has.")
    n_leaves: int
    nodes: list[TreeNode] = Field(description="The root comes first; `id` is the position.")
    text: str


def find_tree(model: Model, index: int, round: int) -> tuple[OfTrees, int]:
    """The member's part, and the tree's number in it."""
    if not 0 <= index < model.n_members:
        raise NotFound(
            "member_not_found", f"The model's members are numbered 0 to {model.n_members - 1}."
        )
    everything = zip(model.ensemble.parts, model.ensemble.members, strict=True)
    part, members = next(pair for pair in everything if index in pair[0].indexes)
    if not isinstance(members, OfTrees):
        raise InvalidInput("not_applicable", f"Member {index} is {part.learner}, not a tree.")
    n_rounds = members.forest.n_trees // len(part.indexes)
    if round >= n_rounds:
        raise NotFound(
            "member_not_found", f"Member {index}'s trees have a `round` from 0 to {n_rounds - 1}."
        )
    return members, part.indexes.index(index) * n_rounds + round


def readable_tree(model: Model, index: int, depth: int, round: int = 0) -> ReadableTree:
    members, tree = find_tree(model, index, round)
    forest, n_rounds = members.forest, members.n_rounds if isinstance(members, Chains) else None
    root, end = forest.routes.roots[tree : tree + 2]
    words, weights = forest.routes.nodes[root:end], forest.node_weights(tree)
    splits = unpack(words)
    lefts = splits.left_children - root

    shown, depths = [0], [0]
    for position, level in zip(shown, depths, strict=True):
        if words[position] >= 0 and level < depth:
            shown += [lefts[position], lefts[position] + 1]
            depths += [level + 1] * 2
        check_size(len(shown), len(shown) * forest.width)
    ids = {int(position): number for number, position in enumerate(shown)}
    votes = node_values(forest, words, lefts, weights, shown)
    values, predictions = with_first_class(votes, model.target.n_classes), model.vote_labels(votes)
    if n_rounds and forest.width == 1:  # a step is a number, even between two classes
        values, predictions = votes, votes[:, 0].tolist()

    nodes, n_values = [], values.size
    for number, position in enumerate(shown):
        node = TreeNode(
            id=number,
            depth=depths[number],
            weight=weights[position],
            value=values[number].tolist(),
            prediction=predictions[number],
            leaf=words[position] < 0,
        )
        if not node.leaf:
            feature, cut = int(splits.features[position]), int(splits.cuts[position])
            node.missing = "right" if splits.missing_right[position] else "left"
            node.left, node.right = ids.get(lefts[position]), ids.get(lefts[position] + 1)
            describe_split(node, forest, tree, feature, cut, model.features)
        texts = [node.rule or "", *map(str, [node.prediction, *(node.levels or ())])]
        # A rule and a prediction are written twice, the second time in `text`.
        n_values += len(node.levels or ()) + 2 * sum(map(len, texts)) // BYTES_PER_VALUE
        check_size(len(shown), n_values)
        nodes.append(node)
    return ReadableTree(
        index=index,
        round=round if n_rounds else None,
        n_rounds=n_rounds,
        n_leaves=(len(words) + 1) // 2,
        nodes=nodes,
        text=outline(nodes),
    )


def check_size(n_nodes: int, n_values: int) -> None:
    if n_nodes > MOST_NODES or n_values > MOST_VALUES:
        raise InvalidInput(
            "tree_too_large", "The tree is too large to show. Lower `depth`.", "depth"
        )


def node_values(
    forest: Forest, words: np.ndarray, lefts: np.ndarray, weights: np.ndarray, shown: list[int]
) -> np.ndarray:
    values: dict[int, np.ndarray] = {}
    for position in reversed(shown):
        left = lefts[position]
        if words[position] >= 0 and left in values:
            under = np.array([left, left + 1])
            parts = np.array([values[left], values[left + 1]])
        else:
            under = leaves_under(words, lefts, position)
            parts = forest.leaf_values(leaf_numbers(words[under]))
        values[position] = parts[0] + np.average(parts - parts[0], 0, weights[under])
    return np.array([values[position] for position in shown])


def leaves_under(words: np.ndarray, lefts: np.ndarray, position: int) -> np.ndarray:
    leaves, level = [], np.array([position])
    while len(level):
        leaves.append(level[words[level] < 0])
        children = lefts[level[words[level] >= 0]]
        level = np.concatenate([children, children + 1])
    return np.concatenate(leaves)


def describe_split(
    node: TreeNode, forest: Forest, tree: int, feature: int, cut: int, features: Features
) -> None:
    spec, part = features.schema.columns[features.columns[feature]], features.parts.get(feature)
    node.feature = subject = spec.name
    if part or spec.kind == "text":
        node.part = features.part_name(feature)
        subject = f"{node.part.replace('_', ' ')} of {spec.name}"
    if features.are_words[feature]:
        node.threshold = 0.5
        node.rule = f"{spec.name} lacks {json.dumps(node.part, ensure_ascii=False)}"
        return
    if spec.levels is not None:
        ranks = forest.level_ranks(tree, feature)
        left = np.where(ranks == 0, node.missing == "left", ranks <= cut)
        node.levels = [level for level, chosen in zip(spec.levels, left, strict=False) if chosen]
        named = [
            json.dumps(level, ensure_ascii=False) for level in node.levels[:MOST_LEVELS_IN_A_RULE]
        ]
        more = len(node.levels) - len(named)
        test = "is " + " or ".join(named + [f"one of {more} more"] * (more > 0)) if named else ""
    elif cut:
        node.threshold = float(forest.bins.thresholds[forest.bins.starts[feature] + cut - 1])
        test = f"<= {node.threshold:.15g}"
        if part:
            test = f"<= {CYCLES[part].label(node.threshold)}"
        elif spec.kind == "datetime":
            test = f"<= {spec.label(node.threshold)}"
    else:
        test = ""
    tests = [test] * bool(test) + ["is missing"] * (node.missing == "left")
    node.rule = f"{subject} {' or '.join(tests)}"


def outline(nodes: list[TreeNode]) -> str:
    lines, waiting = [], [(0, "")]
    while waiting:
        number, answer = waiting.pop()
        node = nodes[number]
        if node.left is None or node.right is None:
            said = spelled(node.prediction) if len(node.value) > 1 else f"{node.value[0]:.10g}"
            text = f"{said} (weight {node.weight:.6g}{'' if node.leaf else ', splits further'})"
        else:
            text = f"{node.rule}?"
            waiting += [(node.right, "no: "), (node.left, "yes: ")]
        lines.append("  " * min(node.depth, DEEPEST_INDENT) + answer + text)
    return "\n".join(lines)
