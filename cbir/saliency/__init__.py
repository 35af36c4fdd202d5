"""Saliency measures. A measure is a function of a picture's candidates, and one line in the table below."""

from cbir.saliency.base import Candidates, Measure, salience
from cbir.settings import require_choice

__all__ = ["MEASURES", "Candidates", "Measure", "get_measure", "salience"]

MEASURES = {
    "gbvs": Measure(lambda candidates: candidates.gbvs),
    "uniform": Measure(lambda candidates: candidates.keypoints.scale * 0),
}


def get_measure(name: str) -> Measure:
    require_choice("saliency", name, tuple(MEASURES))
    return MEASURES[name]
