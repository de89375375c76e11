"""A new model against the one that its job's alias points at."""

from service.errors import InvalidInput, NotFound, TooLarge
from service.model.file.archive import load_model
from service.settings import Settings
from service.store.leases import Objection
from service.store.store import Store
from service.tabular.table import StoredTable
from service.training.job import Trained
from service.training.production.comparison import Comparison, compare
from service.training.production.evaluation import Entrant
from service.training.production.promotion import objection
from service.training.request import JobSpec


def objection_to(trained: Trained, request: JobSpec, store: Store, settings: Settings) -> Objection:
    """Any comparison is made now, since the objection is heard inside a transaction."""
    contest: Comparison | str | None = None
    if request.promote == "if_better" and (present := store.aliases.incumbent(request.alias or "")):
        try:
            contest = compare_with(present.id, trained, request, store, settings)
        except (InvalidInput, NotFound, TooLarge) as error:
            contest = error.detail
    summary = trained.summary
    return lambda incumbent: objection(request, summary, incumbent.id, incumbent.listing, contest)


def compare_with(
    model_id: str, trained: Trained, request: JobSpec, store: Store, settings: Settings
) -> Comparison:
    dataset_id = request.holdout_dataset_id or request.dataset_id
    dataset = StoredTable(store.datasets.parquet(dataset_id))
    n_own_rows = dataset.n_rows if request.holdout_dataset_id == request.dataset_id else 0
    new = Entrant("new", load_model(trained.archive, settings), trained.row_keys, n_own_rows)
    model = load_model(store.models.archive(model_id), settings)
    present = Entrant(model_id, model, store.models.fingerprints(model_id))
    # Keys know better than lineage, since the present model may have held out the same rows.
    if present.keys is None:
        source_id = store.models.listed(model_id).dataset_id
        present = present._replace(n_own_rows=store.datasets.n_rows_from(source_id, dataset_id))
    return compare([new, present], dataset, settings, trained.holdout_positions)
