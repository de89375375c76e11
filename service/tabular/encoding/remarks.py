"""What there is to say of a request or file, once it has been encoded."""

from collections import Counter
from collections.abc import Sequence

from service.errors import Notice
from service.tabular.encoding.schema import ColumnSpec
from service.tabular.names import listed, quoted
from service.tabular.parsing.levels import spelled

_SHOWN_LEVELS = 5
_SHOWN_COLUMNS = 20


class Remarks:
    """Columns are positions in the schema."""

    def __init__(self) -> None:
        # How many cells of each column held a level that the model lacks.
        self.n_unseen = Counter[int]()
        # Columns that were given percentages, and had none in training.
        self.percentages: set[int] = set()
        self._examples: dict[int, dict[str, None]] = {}

    def unseen(self, column: int, value: object, count: int) -> None:
        self.n_unseen[column] += count
        examples = self._examples.setdefault(column, {})
        if len(examples) <= _SHOWN_LEVELS:
            examples[quoted(spelled(value))] = None

    def warnings(self, specs: Sequence[ColumnSpec]) -> list[Notice]:
        warnings = []
        for column in sorted(self._examples)[:_SHOWN_COLUMNS]:
            values = list(self._examples[column])
            more = " and more" if len(values) > _SHOWN_LEVELS else ""
            rare = ", or saw too rarely to keep" if specs[column].n_pooled else ""
            message = (
                f"Column {quoted(specs[column].name)} has levels that the model has not seen"
                f"{rare}, which were scored as missing: {listed(values[:_SHOWN_LEVELS])}{more}."
            )
            warnings.append(Notice("unseen_level", message))
        if len(self._examples) > _SHOWN_COLUMNS:
            message = f"{len(self._examples) - _SHOWN_COLUMNS:,} more columns have unseen levels."
            warnings.append(Notice("unseen_level", message))
        if self.percentages:
            names = listed(quoted(specs[column].name) for column in sorted(self.percentages))
            message = (
                f"There are percentages in {names}, where the model was trained on plain numbers. "
                "The text 12% was read as 12, and a workbook's 12% as 0.12. Check the scale."
            )
            warnings.append(Notice("percent_scale", message))
        return warnings
