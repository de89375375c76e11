"""The fields of the page's forms. Each is named as the API names it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from service.api.pages.spelling import setting
from service.model.params import ModelParams

Reads = Literal["text", "lines", "value", "values", "percent"]


@dataclass(frozen=True)
class Field:
    """Left empty, a field takes the API's default, which its placeholder or first choice shows."""

    name: str
    label: str
    hint: str = ""
    # A `column` is chosen by its position, since browsers rewrite the line breaks in a name.
    control: Literal["text", "digits", "choice", "lines", "column", "check"] = "text"
    placeholder: str = ""
    choices: dict[str, str] = field(default_factory=dict)
    reads: Reads = "text"
    # The kinds of column that a `column` offers, if not all.
    kinds: tuple[str, ...] = ()


def choice(
    name: str, label: str, hint: str, choices: dict[str, str], reads: Reads = "value"
) -> Field:
    return Field(name, label, hint, "choice", choices=choices, reads=reads)


def count(name: str, label: str, hint: str, placeholder: str) -> Field:
    return Field(name, label, hint, "digits", placeholder, reads="value")


def value(name: str, label: str, hint: str, placeholder: str = "", reads: Reads = "value") -> Field:
    return Field(name, label, hint, placeholder=placeholder, reads=reads)


def lines(name: str, label: str, hint: str) -> Field:
    return Field(name, label, hint, "lines", reads="lines")


DETECT = {"": "Detect"}
NO_OR_YES = {"": "No", "true": "Yes"}
FORMATS = {"csv": "CSV", "tsv": "TSV", "xlsx": "Excel", "parquet": "Parquet", "json": "JSON"}
ENCODINGS = {"": "UTF-8"} | {
    name: f"{script} ({name})"
    for name, script in {
        "cp1252": "Western",
        "utf-16": "Unicode text",
        "cp1250": "Central European",
        "cp1251": "Cyrillic",
        "cp1253": "Greek",
        "cp1254": "Turkish",
        "cp1255": "Hebrew",
        "cp1256": "Arabic",
        "cp1257": "Baltic",
        "cp1258": "Vietnamese",
        "cp874": "Thai",
        "cp932": "Japanese",
        "gb18030": "Simplified Chinese",
        "cp950": "Traditional Chinese",
        "cp949": "Korean",
        "mac-roman": "Western, old Mac",
        "cp850": "Western, DOS",
    }.items()
}

READING = (
    choice(
        "date_order",
        "Date order",
        "How to read 01/02/2024.",
        DETECT | {"dmy": "Day first (dmy): 1 February", "mdy": "Month first (mdy): January 2"},
    ),
    choice(
        "decimal",
        "Decimal mark",
        "How to read 1,234.",
        DETECT | {".": "Point: 1,234 is over a thousand", ",": "Comma: 1,234 is a little over 1"},
        "text",
    ),
    count("header_row", "Header row", "The line with the names; 0 for none.", "Detect"),
    count("skip_rows", "Rows to skip", "Under the header, such as units; 0 for none.", "Detect"),
    Field("delimiter", "Separator", "One character, or tab or space.", placeholder="Detect"),
    choice("encoding", "Encoding", "Excel on Windows often saves as Western.", ENCODINGS),
    Field("sheet", "Sheet", "Of a workbook, by name or number.", placeholder="The first"),
    choice("format", "Format", "", DETECT | FORMATS | {"jsonl": "JSON Lines"}),
    choice(
        "case_sensitive",
        "Letter case",
        "",
        {"": "Oslo and OSLO are the same", "true": "Oslo and OSLO differ"},
    ),
    lines("missing", "Values that mean missing", "One a line, such as -999."),
)
UPLOAD = (
    *READING,
    lines("categorical", "Columns to read as categories", "One name a line."),
    Field("name", "Name", placeholder="The file's name"),
)

INTERVAL = choice(
    "interval",
    "Interval",
    "The share of outcomes that it should hold.",
    {"": "None", "0.5": "50%", "0.8": "80%", "0.9": "90%", "0.95": "95%", "0.99": "99%"},
)
THRESHOLD = value("threshold", "Threshold", "The probability that flags a row.", "The model's own")
REASONS = choice(
    "reasons",
    "Reasons",
    "The columns that moved each prediction most.",
    {"": "None", "1": "1 a row", "3": "3 a row", "5": "5 a row"},
)
SCORING = (
    lines("keep", "Columns to copy through", "One name a line."),
    choice("output", "Download as", "", {"": "CSV", "parquet": "Parquet"}),
)

TARGET = Field("target", "Column to predict", "", "column", "Choose a column")
POSITIVE_CLASS = choice(
    "positive_class", "Positive class", "The one that you look for.", {}, "text"
)
TIME_COLUMN = Field(
    "time_column",
    "Time column",
    "Its latest rows test the model.",
    "column",
    "None",
    kinds=("datetime", "numeric"),
)
NAME = Field("name", "Name", "To find the model by.", placeholder="None")
PRESET = choice(
    "preset",
    "Model",
    "The most accurate takes longer.",
    {"": "Fast forest", "best": "Most accurate"},
)
FIRST = (TARGET, POSITIVE_CLASS, TIME_COLUMN, PRESET, NAME)
HOLDOUT_DATASET = choice(
    "holdout_dataset_id", "Holdout dataset", "Another upload to test on.", {"": "None"}, "text"
)
ROWS = (
    choice(
        "task",
        "Task",
        "Whether the column holds classes or amounts.",
        {"": "Detect", "classification": "Classification", "regression": "Regression"},
    ),
    Field("weight_column", "Weights", "How much each row counts.", "column", "None"),
    Field("group_column", "Groups", "Keeps related rows together.", "column", "None"),
    Field("alias", "Alias", "A name for programs to call the model by.", placeholder="None"),
    choice(
        "promote",
        "If the alias is in use",
        "",
        {
            "": "Ask me",
            "if_sound": "Take it, if better than guessing",
            "if_better": "Take it, if better on the holdout",
            "always": "Take it in any case",
        },
    ),
)
TOP = value("decision.top", "Share to flag", "", "Such as 10%", "percent")
COSTS = (
    value("decision.cost_false_positive", "Cost of a false alarm", "", "Such as 1"),
    value("decision.cost_false_negative", "Cost of a miss", "", "Such as 10"),
)
DECISION = (value("decision.threshold", "Threshold", "", "0.5"), TOP, *COSTS)
KINDS = {"numeric": "Number", "categorical": "Category", "text": "Text"}
CHECKS = (
    choice(
        "validation",
        "Leading estimate",
        "It makes the job's choices.",
        {"": "Automatic", "oob": "Out of bag (oob)", "time": "Backtest (time)"},
    ),
    count("backtest_folds", "Backtest periods", "How many later periods are predicted.", "3"),
    value("horizon_days", "Days in a period", "", "An eighth of the rows"),
    choice(
        "holdout_fraction",
        "Holdout",
        "Rows set aside as a second test.",
        {"": "None"} | {str(share): f"{share:.0%}" for share in (0.1, 0.2, 0.25, 0.3, 0.5)},
    ),
    HOLDOUT_DATASET,
    count("cv_folds", "Cross-validation", "The number of folds.", "None"),
    count("variance_repeats", "Variance study", "The number of repeats; try 5.", "None"),
)
PARAMS = (
    count("n_estimators", "Trees", "Or other members.", "100"),
    value("max_features", "Columns per split", "A count, sqrt, half or all.", "By task"),
    value("max_features_fraction", "Share of columns", "In place of a count.", "Such as 0.3"),
    choice("feature_sampling", "Draw columns", "", {"": "At each split", "tree": "Once a tree"}),
    choice("feature_replacement", "Repeat columns", "Draws them with replacement.", NO_OR_YES),
    count("max_depth", "Greatest depth", "", "No limit"),
    count("min_samples_leaf", "Fewest rows in a leaf", "", "1"),
    count("min_samples_split", "Fewest rows to split", "2 grows full trees.", "Automatic"),
    choice("criterion", "Criterion", "", {"": "By task", "gini": "Gini", "entropy": "Entropy"}),
    choice("class_weight", "Class weights", "", {"": "Equal per row", "balanced": "Balanced"}),
    count("random_state", "Seed", "", "0"),
    choice("bootstrap", "Bootstrap", "Draws rows with replacement.", {"": "Yes", "false": "No"}),
    value("max_samples", "Rows per tree", "As a ratio of all rows.", "1"),
    choice("stratify", "Stratify", "Keeps the class shares in each sample.", NO_OR_YES),
    choice("calibration", "Calibration", "", {"": "Where it helps", "none": "None"}, "text"),
    choice("voting", "Voting", "", {"": "Average probabilities", "hard": "Count votes"}),
    choice(
        "learners",
        "Members",
        "",
        {
            "": "Trees",
            "linear": "Linear models",
            "tree, linear": "Trees and linear models",
            "boosted": "Boosted trees",
            "tree, boosted": "Trees and boosted trees",
        },
        "values",
    ),
    count("random_cuts", "Random cuts", "Tried per column; 1 gives extra trees.", "Every cut"),
    value("learning_rate", "Learning rate", "Of boosted members.", "0.1"),
    count("max_rounds", "Most rounds", "Of boosted members.", "1000"),
    count("degree", "Polynomial degree", "Of linear members.", "1"),
    value("alpha", "L2 penalty", "Of linear members.", "By task"),
)
GRID = (
    value("grid.n_estimators", "Trees to try", "Such as 50, 100, 200.", reads="values"),
    value(
        "grid.max_features", "Columns per split to try", "Such as 1, 3, sqrt, all.", reads="values"
    ),
    value("grid.max_depth", "Depths to try", "Such as 4, 8, none.", reads="values"),
    value("grid.min_samples_leaf", "Leaf sizes to try", "Such as 1, 5, 20.", reads="values"),
)
JOB = (*FIRST, *ROWS, *DECISION, *CHECKS, *PARAMS, *GRID)
# Those that a model keeps, as they were resolved.
OF_MODEL = ("positive_class", "threshold", "time_column", "weight_column", "group_column")

SHARED_DATASET = choice(
    "dataset_id", "Score both on", "", {"": "No dataset: only show them side by side"}, "text"
)
DRIFT_ROWS = choice(
    "rows",
    "Rows",
    "",
    {"": "Served in the last 7 days", "1": "Served today", "30": "Served in the last 30 days"},
)
SERVING = (
    Field("alias", "Alias", "Letters, digits, dots and dashes, such as prod."),
    Field("comment", "Comment", "Kept in the alias's history."),
)
# Shown only once a refusal has asked for them.
CONSENTS = (
    Field("move", "Move the alias", control="check", reads="value"),
    Field("force", "The callers are ready", control="check", reads="value"),
)

BY_NAME = {
    each.name: each
    for each in (
        *UPLOAD,
        *SCORING,
        INTERVAL,
        THRESHOLD,
        REASONS,
        *JOB,
        *SERVING,
        *CONSENTS,
        SHARED_DATASET,
    )
}
# For messages. `exclude` and `features` are lists of check boxes.
LABELS = {name.removeprefix("decision."): each.label for name, each in BY_NAME.items()} | {
    "decision": "Decision",
    "kinds": "Kind",
    "exclude": "Columns to leave out",
    "features": "Identifiers to include",
    "grid": "Grid",
}


def in_words(name: str, value: Any) -> str:
    """An option's value as its menu has it, if it has one."""
    text = ", ".join(map(setting, value if isinstance(value, list) else [value]))
    choices = BY_NAME[name].choices if name in BY_NAME else {}
    # A menu's first choice stands for the default.
    if choices and name in ModelParams.model_fields and value == getattr(ModelParams(), name):
        return choices[""]
    return choices.get(text) or {"\t": "tab", " ": "space"}.get(text, text)
