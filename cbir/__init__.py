"""Find the same object, place or crop in a picture collection.

Names load on first use, so importing this package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cbir.api.categories import CategoryInfo as CategoryInfo
    from cbir.api.categories import CategoryReport as CategoryReport
    from cbir.api.categories import Prediction as Prediction
    from cbir.api.index import Index as Index
    from cbir.api.objects import ObjectInfo as ObjectInfo
    from cbir.api.objects import ObjectReport as ObjectReport
    from cbir.api.objects import Sighting as Sighting
    from cbir.api.show import Overlay as Overlay
    from cbir.api.show import Panel as Panel
    from cbir.api.show import show as show
    from cbir.budget import Budget as Budget
    from cbir.classify.histograms import CategoryRecipe as CategoryRecipe
    from cbir.errors import BudgetError as BudgetError
    from cbir.errors import CbirError as CbirError
    from cbir.errors import ConfirmationError as ConfirmationError
    from cbir.errors import DamagedIndexError as DamagedIndexError
    from cbir.errors import IndexBusyError as IndexBusyError
    from cbir.errors import NoIndexError as NoIndexError
    from cbir.errors import PictureError as PictureError
    from cbir.errors import UsageError as UsageError
    from cbir.evaluation.study import Evidence as Evidence
    from cbir.indexing.update import Report as Report
    from cbir.search.duplicates import Copy as Copy
    from cbir.search.duplicates import DuplicateGroup as DuplicateGroup
    from cbir.search.results import Answer as Answer
    from cbir.search.results import Result as Result
    from cbir.settings import Effort as Effort
    from cbir.settings import Settings as Settings
    from cbir.store.info import Info as Info

_EXPORTS = {
    "api.categories": "CategoryInfo CategoryReport Prediction",
    "api.objects": "ObjectInfo ObjectReport Sighting",
    "classify.histograms": "CategoryRecipe",
    "api.index": "Index",
    "api.show": "Overlay Panel show",
    "budget": "Budget",
    "evaluation.study": "Evidence",
    "errors": "BudgetError CbirError ConfirmationError DamagedIndexError IndexBusyError NoIndexError PictureError "
    "UsageError",
    "indexing.update": "Report",
    "search.duplicates": "Copy DuplicateGroup",
    "search.results": "Answer Result",
    "settings": "Effort Settings",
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
