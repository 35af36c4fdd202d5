"""Compare proposed pairs until every copy has been compared with the best of its group itself.

Links do not chain: if A is a copy of B and B of C, that only makes A and C the next pair to compare.
"""

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from cbir.core.errors import PictureError
from cbir.duplicates.comparison import Candidate, Comparison, compare
from cbir.duplicates.judgement import Content, Link, judge
from cbir.workers.batch import BatchReader

Pair = tuple[int, int, np.ndarray]
"""Two contents' ids, and roughly the transform from the first into the second."""

Propose = Callable[[Sequence[int], Sequence[int]], Iterable[Pair]]
"""Gives pairs for the first ids, from among the second."""


class Links:
    def __init__(self, contents: Mapping[int, Content], reader: BatchReader) -> None:
        self._contents, self._reader = contents, reader
        self._compared: dict[frozenset[int], Link | None] = {}
        self.confirmed: dict[int, Link] = {}
        """For each content that can go, its link to the best of its group. No best is among them."""

    def settle(self, propose: Propose) -> None:
        asking, asked_with = list(self._contents), collections.Counter[int]()
        while asking:
            self._compare(propose(asking, [id_ for id_ in self._contents if id_ not in self.confirmed]))
            while pairs := self._between_bests():
                self._compare(pairs)
            # A picture's own copies may have crowded others off its shortlist, so the grown groups ask again.
            sizes = collections.Counter(link.best for link in self.confirmed.values())
            asking = [best for best, size in sizes.items() if size > asked_with[best]]
            asked_with |= sizes

    def similar(self) -> list[Link]:
        """The links between bests, and pictures in no group, that confirm nothing."""
        links = filter(None, self._compared.values())
        return [link for link in links if link.best not in self.confirmed and link.other not in self.confirmed]

    def _compare(self, pairs: Iterable[Pair]) -> None:
        new: dict[tuple[frozenset[int], bool], Pair] = {}
        for pair in pairs:
            if (ids := frozenset(pair[:2])) not in self._compared:
                is_mirrored = bool(np.linalg.det(pair[2]) < 0)  # only the pixels can tell which way round is right
                new.setdefault((ids, is_mirrored), pair)
        online = {key: candidate for key, pair in new.items() if (candidate := self._candidate(pair))}
        found = self._reader.outcomes(compare, list(online.values()), "Comparing")
        outcomes = {key: outcome for (_, outcome), key in zip(found, online, strict=True)}
        for key, (first, second, transform) in new.items():
            comparison = outcomes.get(key)
            if key not in outcomes or isinstance(comparison, PictureError):
                comparison = Comparison(transform, difference="unconfirmed")
            link = None if comparison is None else judge(self._contents[first], self._contents[second], comparison)
            self._compared[key[0]] = max(self._compared.get(key[0]), link, key=_closeness)
        self._assign()

    def _candidate(self, pair: Pair) -> Candidate | None:
        first, second = (self._contents[id_].files[0] for id_ in pair[:2])
        return Candidate(first.entry.path, second.entry.path, pair[2]) if first.is_online and second.is_online else None

    def _assign(self) -> None:
        """Each best takes the copies that are confirmed against it. Those that nothing beats choose first."""
        beats, defeats = collections.defaultdict(list), collections.Counter[int]()
        for link in self._compared.values():
            if link and link.is_confirmed:
                beats[link.best].append(link)
                defeats[link.other] += 1
        self.confirmed, bests = {}, set()
        for id_ in sorted(beats, key=lambda id_: (defeats[id_], -len(beats[id_]), id_)):
            if id_ not in self.confirmed:
                bests.add(id_)
                self.confirmed |= {
                    link.other: link
                    for link in beats[id_]
                    if link.other not in self.confirmed and link.other not in bests
                }

    def _between_bests(self) -> list[Pair]:
        """For each link that touches a copy, the pair of its ends' bests, unless that has been compared."""
        pairs = []
        for link in filter(None, self._compared.values()):
            (first, from_other), (second, from_best) = self._into_best(link.other), self._into_best(link.best)
            if first != second and frozenset((first, second)) not in self._compared:
                pairs.append((first, second, from_best @ link.transform @ np.linalg.inv(from_other)))
        return pairs

    def _into_best(self, id_: int) -> tuple[int, np.ndarray]:
        link = self.confirmed.get(id_)
        return (link.best, link.transform) if link else (id_, np.eye(3))


def _closeness(link: Link | None) -> int:
    return 0 if link is None else 1 + link.is_confirmed
