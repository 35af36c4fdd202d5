"""Where in a picture the object is, from its features' votes."""

import numpy as np

from cbir.core.geometry import unpack_geometry

_CELLS = 24
_AREA_COST = 0.05  # of the votes' mean size: keeps the box from spreading over blank ground


def best_box(geometry: np.ndarray, votes: np.ndarray) -> np.ndarray | None:
    """X1, Y1, X2, Y2, from 0 to 1, of the box with the greatest sum of votes (Lampert et al., CVPR 2008)."""
    column, row = unpack_geometry(geometry, _CELLS, _CELLS)[0].astype(int).T
    cells = np.bincount(row * _CELLS + column, votes, _CELLS**2) - _AREA_COST * np.abs(votes).sum() / _CELLS**2
    integral = np.pad(cells.reshape(_CELLS, _CELLS).cumsum(axis=0).cumsum(axis=1), (1, 0))
    starts, ends = np.triu_indices(_CELLS + 1, 1)
    strips = integral[ends] - integral[starts]
    sums = strips[:, ends] - strips[:, starts]
    down, across = np.unravel_index(sums.argmax(), sums.shape)
    if sums[down, across] <= 0:
        return None
    return np.array([starts[across], starts[down], ends[across], ends[down]]) / _CELLS


def within(geometry: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Which features lie in a box whose edges are from 0 to 1."""
    xy = unpack_geometry(geometry, 1, 1)[0]
    return np.logical_and.reduce((xy >= box[:2]) & (xy <= box[2:]), axis=1)
