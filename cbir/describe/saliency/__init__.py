"""Saliency measures. A measure is a function of a picture's candidates, and one line in the table below."""

from cbir.core.arguments import require_choice
from cbir.describe.saliency import baselines, contextual
from cbir.describe.saliency.base import Candidates, Measure, salience
from cbir.describe.saliency.custom import custom_measure, is_custom

__all__ = ["MEASURES", "Candidates", "Measure", "get_measure", "salience"]

MEASURES = {
    "gbvs": Measure(lambda candidates: candidates.gbvs),
    "contextual": contextual.OCCURRENCE,
    "contextual-location": contextual.LOCATION,
    "harris": baselines.HARRIS,
    "discriminative": baselines.DISCRIMINATIVE,
    "uniform": baselines.UNIFORM,
}


def get_measure(name: str) -> Measure:
    if is_custom(name):
        return custom_measure(name)
    require_choice("saliency", name, (*MEASURES, "module:function"))
    return MEASURES[name]
