"""From fused scores and fits to the order of the results."""

import math

import numpy as np

from cbir.search.verification import Fit

Fits = dict[int, Fit]
"""By slot."""

VERIFIED_SCORE = 0.5
"""Verified pictures score above this, and the others below."""

_HALFWAY_STRENGTH = 50  # a verified picture this strong scores 0.75
_HINT_SHARE, _HINT_POWER = 0.5, 4  # a fit with this share of the support that it needs doubles a score
_SIMILARITY_POWER = 0.2  # among verified pictures, global similarity only tips the balance
_COVERAGE_POWER = 2
_RIVAL_RANK = 20


def verified_fits(fits: Fits) -> Fits:
    return {slot: fit for slot, fit in fits.items() if fit.verified}


def hinted(fused: np.ndarray, fits: Fits) -> np.ndarray:
    """A fit raises its picture's score even if it falls short of verifying."""
    raised = fused.copy()
    for slot, fit in fits.items():
        raised[slot] *= 1 + (fit.support / (_HINT_SHARE * fit.needed)) ** _HINT_POWER
    return raised


def leads(fused: np.ndarray, verified: Fits, live: np.ndarray) -> np.ndarray:
    """Each slot's score over that of an unverified picture well down the list, which is surely a wrong one."""
    eligible = live.copy()
    eligible[list(verified)] = False
    rivals = best_slots(fused, _RIVAL_RANK, eligible)
    return fused / fused[rivals[-1]] if len(rivals) else np.ones(len(fused))


def final_scores(fused: np.ndarray, fits: Fits, similarity: np.ndarray) -> np.ndarray:
    """From 0 to 1, with the verified pictures first."""
    scores = VERIFIED_SCORE * fused / (1 + fused)
    for slot, strength in strengths(fits, similarity).items():
        scores[slot] = VERIFIED_SCORE + (1 - VERIFIED_SCORE) * strength / (strength + _HALFWAY_STRENGTH)
    return scores


def strengths(fits: Fits, similarity: np.ndarray) -> dict[int, float]:
    """What orders the verified pictures."""
    return {
        slot: fit.support * fit.coverage**_COVERAGE_POWER * similarity[slot] ** _SIMILARITY_POWER
        for slot, fit in verified_fits(fits).items()
    }


def best_slots(scores: np.ndarray, count: int, eligible: np.ndarray) -> np.ndarray:
    """The eligible slots with the highest scores, best first; the earlier slot wins a tie."""
    step = math.isqrt(len(scores) // max(count, 1)) + 1
    sample = np.sort(scores[::step][eligible[::step]])
    if 0 < count <= len(sample):  # the sample's best rule out most, so that few have to be sorted
        eligible = eligible & (scores >= sample[-count])
    slots = np.flatnonzero(eligible)
    return slots[np.argsort(-scores[slots], kind="stable")[:count]]
