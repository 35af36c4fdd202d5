"""Which frames of a video or an animation to keep: those where the picture changes."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cbir.core.progress import keep_alive
from cbir.media.frame import Frame

LONGEST_GAP = 5.0
"""In seconds. However little changes, a frame is kept at least this often."""
GLANCE_SIZE = (64, 36)

_SECONDS_A_LOOK = 0.25
_SHORTEST_GAP = 1.0  # within a shot
_CHANGED_LEVELS = 10  # of 255: a cell of a glance that differs by less has only noise
_MUCH, _LITTLE, _NOTHING = 0.3, 0.01, 0.002  # shares of the cells
_CUT_JUMP = 1.5  # how much more a cut changes than the motion before it did


class Moment(NamedTuple):
    """A frame that is on the screen from `start` to `end`, in seconds."""

    start: float
    end: float
    glance: Callable[[], np.ndarray]
    """Gives it in grey, at GLANCE_SIZE."""
    frame: Callable[[], Frame]


def sampled(moments: Iterable[Moment]) -> Iterator[Frame]:
    """The first frame, the first after each cut, and one whenever the picture has moved on or has settled anew."""
    kept = last = None
    kept_at = next_look = motion = 0.0
    for moment in moments:
        keep_alive()
        if last is not None and moment.end <= next_look:
            continue
        glance, gap = moment.glance().astype(np.int16), moment.start - kept_at
        step, drift = _changed(glance, last), _changed(glance, kept)
        is_held = moment.end - moment.start >= 2 * _SECONDS_A_LOOK  # as a slide is
        is_cut = drift >= _LITTLE if is_held else step >= max(_MUCH, _CUT_JUMP * motion)
        has_moved_on = gap >= _SHORTEST_GAP and drift >= (_LITTLE if step <= _NOTHING else _MUCH)
        if kept is None or is_cut or has_moved_on or gap >= LONGEST_GAP - _SECONDS_A_LOOK:
            kept, kept_at = glance, moment.start
            yield moment.frame()
        last, motion, next_look = glance, step, moment.start + _SECONDS_A_LOOK


def _changed(glance: np.ndarray, earlier: np.ndarray | None) -> float:
    return 0.0 if earlier is None else float(np.mean(np.abs(glance - earlier) > _CHANGED_LEVELS))
