"""An immutable inverted file over some pictures, with what a query needs to know of each."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import faiss
import numpy as np

from cbir.core.records import APPEARANCE_BYTES, Record
from cbir.store.segment_files import segment_files

SUMMARY = np.dtype([("id", "<i8"), ("size", "<u4", 2), ("features", "<u4"), ("appearance", "i1", APPEARANCE_BYTES)])
# A posting's 64-bit id is the picture's slot in the segment, the feature's number in the picture, and its place.
SLOT_SHIFT, NUMBER_SHIFT = 48, 32
POSTING_BYTES = 16  # a signature and an id

_BITS = 64
_HEADER_BYTES = 320
_RECORDS_A_BATCH = 1024


@dataclass(frozen=True, eq=False)
class Segment:
    postings: Any
    """A faiss.IndexBinaryIVF with a list for each word."""
    summaries: np.ndarray
    """Of dtype SUMMARY, one for each slot."""

    @classmethod
    def build(cls, records: Iterable[tuple[int, Record]], words: int) -> "Segment":
        # Words are assigned elsewhere, so the quantizer stays empty.
        postings = faiss.IndexBinaryIVF(faiss.IndexBinaryFlat(_BITS), _BITS, words)
        postings.is_trained, postings.nprobe = True, 1
        summaries: list[tuple[Any, ...]] = []
        batch: list[np.ndarray] = []
        for id_, record in records:
            summaries.append((id_, record.size, len(record.features), record.appearance))
            batch.append(record.features)
            if len(batch) == _RECORDS_A_BATCH:
                _add(postings, batch, len(summaries) - len(batch))
                batch = []
        if batch:
            _add(postings, batch, len(summaries) - len(batch))
        return cls(postings, np.array(summaries, SUMMARY))

    @property
    def rows(self) -> np.ndarray:
        """The summaries as contiguous bytes, which a kernel reads much faster than one strided field."""
        return self.summaries.view(np.int8).reshape(-1, SUMMARY.itemsize)

    @functools.cached_property
    def list_lengths(self) -> np.ndarray:
        return np.fromiter(map(self.postings.invlists.list_size, range(self.postings.nlist)), np.int64)

    def search(self, words: np.ndarray, signatures: np.ndarray, radius: int) -> tuple[np.ndarray, ...]:
        """For each word, the postings within the Hamming radius of its signature: limits, distances, ids."""
        codes = np.ascontiguousarray(signatures).view(np.uint8).reshape(-1, _BITS // 8)
        with _one_faiss_thread():
            return self.postings.range_search_preassigned(codes, radius + 1, words.reshape(-1, 1), None)

    def write(self, stem: Path) -> None:
        """Nothing reads the files until the catalogue names them, so a partial write does no harm."""
        postings_file, summaries_file = segment_files(stem)
        with _durable(postings_file) as stream:
            writer = faiss.PyCallbackIOWriter(stream.write)
            buffered = faiss.BufferedIOWriter(writer)
            faiss.write_index_binary(self.postings, buffered)
            del buffered  # flushes
        with _durable(summaries_file) as stream:
            np.save(stream, self.summaries, allow_pickle=False)

    @classmethod
    def open(cls, stem: Path) -> "Segment":
        postings_file, summaries_file = segment_files(stem)
        name = str(postings_file)
        if name.isascii() or (os.name == "posix" and name.isprintable()):
            postings = faiss.read_index_binary(name, faiss.IO_FLAG_MMAP_IFC)
        else:  # FAISS cannot open such a name, and so cannot map it
            postings = faiss.deserialize_index_binary(np.fromfile(postings_file, np.uint8))
        return cls(postings, np.asarray(np.load(summaries_file, mmap_mode="r")))


def segment_bytes(pictures: int, features: int, words: int, used_words: int) -> int:
    """The size of such a segment's files: a code and an id for each feature, and the lists' lengths, sparse or not."""
    return _HEADER_BYTES + pictures * SUMMARY.itemsize + POSTING_BYTES * features + min(8 * words, 16 * used_words)


def _add(postings: Any, batch: list[np.ndarray], first_slot: int) -> None:
    counts = np.array([len(features) for features in batch])
    features = np.frombuffer(b"".join(map(np.ndarray.tobytes, batch)), batch[0].dtype)
    if not len(features):
        return
    slots = np.repeat(np.arange(len(batch)) + first_slot, counts)
    numbers = np.arange(len(features)) - np.repeat(counts.cumsum() - counts, counts)
    # Adding word by word keeps each list's end in the cache.
    order = np.argsort(features["word"], kind="stable")
    ids = (slots << SLOT_SHIFT | numbers << NUMBER_SHIFT | features["place"])[order]
    codes, words = features["signature"][order].view(np.uint8), features["word"][order].astype(np.int64)
    postings.add_core(len(ids), faiss.swig_ptr(codes), faiss.swig_ptr(ids), faiss.swig_ptr(words))


@contextlib.contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


@contextlib.contextmanager
def _one_faiss_thread() -> Iterator[None]:
    """A query's search is too short to share out: idle OpenMP threads would only spin."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)
