"""Find the same object, place or crop in a picture collection.

Names load on first use, so importing this package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cbir.api.categories import CategoryInfo as CategoryInfo
    from cbir.api.categories import CategoryReport as CategoryReport
    from cbir.api.index import Index as Index
    from cbir.api.models import ModelInfo as ModelInfo
    from cbir.api.models import list_models as list_models
    from cbir.api.models import prepare_model as prepare_model
    from cbir.api.objects import ObjectInfo as ObjectInfo
    from cbir.api.objects import ObjectReport as ObjectReport
    from cbir.api.show import Overlay as Overlay
    from cbir.api.show import Panel as Panel
    from cbir.api.show import show as show
    from cbir.classify.finding import Sighting as Sighting
    from cbir.classify.histograms import CategoryRecipe as CategoryRecipe
    from cbir.classify.predicting import Prediction as Prediction
    from cbir.core.budget import Budget as Budget
    from cbir.core.errors import BudgetError as BudgetError
    from cbir.core.errors import CbirError as CbirError
    from cbir.core.errors import ConfirmationError as ConfirmationError
    from cbir.core.errors import DamagedIndexError as DamagedIndexError
    from cbir.core.errors import IndexBusyError as IndexBusyError
    from cbir.core.errors import NoIndexError as NoIndexError
    from cbir.core.errors import PictureError as PictureError
    from cbir.core.errors import UsageError as UsageError
    from cbir.core.settings import Effort as Effort
    from cbir.core.settings import Settings as Settings
    from cbir.duplicates.results import Copy as Copy
    from cbir.duplicates.results import DuplicateGroup as DuplicateGroup
    from cbir.indexing.update import Report as Report
    from cbir.search.results import Answer as Answer
    from cbir.search.results import Result as Result
    from cbir.store.info import Info as Info
    from cbir.store.rows import Entry as Entry
    from cbir.tuning.patches import PatchSweep as PatchSweep
    from cbir.tuning.study import Evidence as Evidence
    from cbir.tuning.sweep import Sweep as Sweep
    from cbir.tuning.tune import Plan as Plan

_EXPORTS = {
    "api.categories": "CategoryInfo CategoryReport",
    "api.models": "ModelInfo list_models prepare_model",
    "api.objects": "ObjectInfo ObjectReport",
    "classify.finding": "Sighting",
    "classify.predicting": "Prediction",
    "store.rows": "Entry",
    "tuning.patches": "PatchSweep",
    "tuning.sweep": "Sweep",
    "tuning.tune": "Plan",
    "classify.histograms": "CategoryRecipe",
    "api.index": "Index",
    "api.show": "Overlay Panel show",
    "core.budget": "Budget",
    "tuning.study": "Evidence",
    "core.errors": "BudgetError CbirError ConfirmationError DamagedIndexError IndexBusyError NoIndexError PictureError "
    "UsageError",
    "indexing.update": "Report",
    "duplicates.results": "Copy DuplicateGroup",
    "search.results": "Answer Result",
    "core.settings": "Effort Settings",
    "store.info": "Info",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cbir' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cbir.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
