"""Records and queries with chosen values, for testing the search without pictures."""

import numpy as np

from cbir.core.geometry import pack_geometry
from cbir.core.records import FEATURE, Record

SIZE = (640, 480)
WORDS = 1024


def record(words, signatures=0, xy=(320, 240), scale=4.0, angle=0.0, colour=(1, 0)):
    """Any of the values may be one for all the features."""
    features, count = np.zeros(len(words), FEATURE), len(words)
    features["word"], features["signature"] = words, signatures
    xy, scale, angle = np.broadcast_to(xy, (count, 2)), np.broadcast_to(scale, count), np.broadcast_to(angle, count)
    features["geometry"] = pack_geometry(xy, scale, angle, *SIZE)
    return Record(SIZE, features, np.arange(count), {"colour": np.array(colour, np.int8)})


def bits(count):
    """A signature at this Hamming distance from 0."""
    return (1 << count) - 1
