"""Each column's typical value and the values that span it, for forms and curves."""

import numpy as np

from service.forest.binning import bin_matrix
from service.model.features import AS_IT_IS
from service.model.reports import Importances
from service.tabular.encoding.schema import Schema
from service.training.fitting import Fitter

# In a very wide table, quantiles would outweigh the trees. Less important columns keep only their
# typical value, and their curves run along the trees' splits.
WIDE_TABLE, COLUMNS_WITH_QUANTILES = 2_000, 200


def column_quantiles(fitter: Fitter) -> np.ndarray:
    """Binning gave them for the columns that are features as they are. The rest are binned now."""
    features = fitter.features
    quantiles = np.empty((features.n_columns, fitter.quantiles.shape[1]))
    plain = features.transforms == AS_IT_IS
    quantiles[features.columns[plain]] = fitter.quantiles[plain]
    if len(rest := np.setdiff1d(np.arange(features.n_columns), features.columns[plain])):
        matrix, numbers = fitter.examples.matrix[:, rest], np.zeros(len(rest), np.int32)
        quantiles[rest] = bin_matrix(matrix, numbers, fitter.threads)[1]
    return quantiles


def stored_quantiles(quantiles: np.ndarray, schema: Schema, importances: Importances) -> np.ndarray:
    if len(quantiles) > WIDE_TABLE:
        leading = {each.feature for each in importances.importances[:COLUMNS_WITH_QUANTILES]}
        minor = np.array([spec.name not in leading for spec in schema.columns])
        minor &= ~np.isnan(quantiles[:, 0])
        return np.where(minor[:, None], quantiles[:, :1], quantiles)
    return quantiles
