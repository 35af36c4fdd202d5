"""A picture as a query. It costs no storage, so it has more features than a record, and several words for each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cbir.core.geometry import mirror_geometry, pack_geometry, unpack_geometry
from cbir.core.records import GlobalDescriptors, Record
from cbir.core.settings import FEWEST_PATCHES, PICTURE_SIZE, Effort, Settings
from cbir.core.types import Box
from cbir.describe.descriptors import describe_globally
from cbir.describe.extraction import choose_features
from cbir.describe.recipe import Recipe, global_descriptors
from cbir.media.images import Picture, reduced_size

WORDS_A_FEATURE, _WORDS_A_MIRRORED_FEATURE = 5, 2
_WORDS_IN_SECOND_PASS = 10  # only a sparse index looks up the further ones
_MIRRORED_SHARE, _FEWEST_MIRRORED = 0.4, 128
_FIRST_PASS_SHARE, _FEWEST_IN_FIRST_PASS = 0.3, 200


@dataclass(frozen=True, eq=False)
class QueryFeatures:
    """Query features, each with several words to look in: `words` and `signatures` are n × words."""

    words: np.ndarray
    signatures: np.ndarray
    geometry: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> QueryFeatures:
        """Stored features as a query, with the one word that each has."""
        return cls(
            features["word"][:, None].astype(np.int64), features["signature"][:, None], features["geometry"].copy()
        )

    def __len__(self) -> int:
        return len(self.geometry)

    def subset(self, kept: np.ndarray | slice) -> QueryFeatures:
        return QueryFeatures(self.words[kept], self.signatures[kept], self.geometry[kept])


@dataclass(frozen=True, eq=False)
class Query:
    size: tuple[int, int]
    """Width and height of the pixels that were described."""
    features: QueryFeatures
    mirrored: QueryFeatures | None
    """The first of those features, as the mirrored picture would have them."""
    descriptors: GlobalDescriptors
    points: np.ndarray | None = None
    """The features' descriptors in the vocabulary's space, for exhaustive matching. Only a last pass has them."""
    is_last: bool = True
    """Whether no fuller pass could follow."""

    def subset(self, kept: np.ndarray) -> Query:
        """The query with only these of its features."""
        rows = np.arange(len(self.features))[kept]
        mirrored = None if self.mirrored is None else self.mirrored.subset(rows[rows < len(self.mirrored)])
        points = None if self.points is None else self.points[rows]
        return replace(self, features=self.features.subset(rows), mirrored=mirrored, points=points)


def query_passes(picture: Picture, recipe: Recipe, effort: Effort) -> Iterator[Query]:
    """Ever fuller queries, each made only when it is asked for.

    In learnt order, the first features find nearly all that the rest would. In any other there is one pass.
    """
    settings = recipe.query_settings(effort.features)
    selection = choose_features(picture.pixels, settings, recipe.statistics, effort.picture_size)
    size = picture.pixels.shape[1], picture.pixels.shape[0]
    whole = describe_globally(
        picture.pixels, selection.candidates.gbvs, global_descriptors(query_patches(settings, effort))
    )

    def query(descriptors: np.ndarray, geometry: np.ndarray, words: int, limit: int, is_last: bool) -> Query:
        part = slice(max(math.ceil(_MIRRORED_SHARE * limit), _FEWEST_MIRRORED))
        has_points = is_last and not recipe.extractor.dense
        return Query(
            size,
            query_features(descriptors, geometry, recipe, words),
            mirrored_features(descriptors[part], geometry[part], recipe),
            whole,
            recipe.vocabulary.project(descriptors).astype(np.float16) if has_points else None,
            is_last,
        )

    if settings.sampling != "learnt":
        yield query(*selection.describe(), WORDS_A_FEATURE, effort.features, is_last=True)
        return
    first = max(math.ceil(_FIRST_PASS_SHARE * effort.features), _FEWEST_IN_FIRST_PASS)
    descriptors, geometry = best = selection.describe(slice(first))
    yield query(descriptors, geometry, WORDS_A_FEATURE, first, is_last=False)
    descriptors, geometry = map(np.concatenate, zip(best, selection.describe(slice(first, None)), strict=True))
    yield query(descriptors, geometry, _WORDS_IN_SECOND_PASS, effort.features, is_last=True)


def stored_query(record: Record, box: Box, most: int) -> Query:
    """The `most` first of a record's features within the box, for a picture whose pixels are not at hand."""
    xy, scale, angle = unpack_geometry(record.features["geometry"], *record.size)
    inside = np.flatnonzero(((xy >= box[:2]) & (xy <= box[2:])).all(axis=1))[:most]
    geometry = pack_geometry(xy[inside] - box[:2], scale[inside], angle[inside], box[2] - box[0], box[3] - box[1])
    features = replace(QueryFeatures.of(record.features[inside]), geometry=geometry)
    return Query(reduced_size(box), features, None, record.descriptors)


def query_patches(settings: Settings, effort: Effort) -> Settings:
    """The settings for a query's embedding. A model's time follows its patches, so a smaller query has fewer."""
    share = settings.patches * min(1, effort.picture_size / PICTURE_SIZE)
    return replace(settings, patches=max(share, FEWEST_PATCHES))


def query_features(
    descriptors: np.ndarray, geometry: np.ndarray, recipe: Recipe, words: int = WORDS_A_FEATURE
) -> QueryFeatures:
    return QueryFeatures(*recipe.vocabulary.encode(descriptors, words), geometry)


def mirrored_features(descriptors: np.ndarray, geometry: np.ndarray, recipe: Recipe) -> QueryFeatures | None:
    """As the mirrored picture would have them, if the extractor can tell."""
    if mirror := recipe.extractor.mirror:
        return QueryFeatures(
            *recipe.vocabulary.encode(mirror(descriptors), _WORDS_A_MIRRORED_FEATURE), mirror_geometry(geometry)
        )
    return None
