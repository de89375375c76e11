"""The fields of the page's forms. Each is named as the API names it."""

from dataclasses import dataclass, field
from typing import Literal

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
SCORING = (
    lines("keep", "Columns to copy through", "One name a line, such as an id."),
    choice("output", "Download as", "", {"": "CSV", "parquet": "Parquet"}),
)

TARGET = Field("target", "Column to predict", "", "column", "Choose a column")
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
    Field("alias", "Alias", "A name to call the model by.", placeholder="None"),
)
CHECKS = (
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
    count("n_estimators", "Trees", "Or linear members.", "100"),
    value("max_features", "Columns per split", "A count, sqrt, half or all.", "By task"),
    choice("feature_replacement", "Repeat columns", "Draws them with replacement.", NO_OR_YES),
    choice("feature_sampling", "Draw columns", "", {"": "At each split", "tree": "Once a tree"}),
    count("max_depth", "Greatest depth", "", "No limit"),
    count("min_samples_leaf", "Fewest rows in a leaf", "", "1"),
    count("min_samples_split", "Fewest rows to split", "2 grows full trees.", "Automatic"),
    choice("criterion", "Criterion", "", {"": "By task", "gini": "Gini", "entropy": "Entropy"}),
    choice("class_weight", "Class weights", "", {"": "Equal per row", "balanced": "Balanced"}),
    count("random_state", "Seed", "", "0"),
    choice("bootstrap", "Bootstrap", "Draws rows with replacement.", {"": "Yes", "false": "No"}),
    value("max_samples", "Rows per tree", "As a ratio of all rows.", "1"),
    choice("stratify", "Stratify", "Keeps the class shares in each sample.", NO_OR_YES),
    choice("voting", "Voting", "", {"": "Average probabilities", "hard": "Count votes"}),
    choice(
        "learners",
        "Members",
        "",
        {"": "Trees", "linear": "Linear models", "tree, linear": "Trees and linear models"},
        "values",
    ),
    count("degree", "Polynomial degree", "Of linear members.", "1"),
    value("alpha", "L2 penalty", "Of linear members.", "By task"),
)
GRID_PREFIX = "grid."
GRID = (
    value("grid.n_estimators", "Trees to try", "Such as 50, 100, 200.", reads="values"),
    value(
        "grid.max_features", "Columns per split to try", "Such as 1, 3, sqrt, all.", reads="values"
    ),
    value("grid.max_depth", "Depths to try", "Such as 4, 8, none.", reads="values"),
    value("grid.min_samples_leaf", "Leaf sizes to try", "Such as 1, 5, 20.", reads="values"),
)
JOB = (TARGET, *ROWS, *CHECKS, *PARAMS, *GRID)

# For messages. `exclude` and `features` are lists of check boxes.
LABELS = {each.name: each.label for each in (*UPLOAD, *SCORING, INTERVAL, *JOB)} | {
    "exclude": "Columns to leave out",
    "features": "Identifiers to include",
    "grid": "Grid",
}
