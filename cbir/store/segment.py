"""An immutable inverted file over some pictures, with what a query needs to know of each."""

import contextlib
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import faiss
import numpy as np

from cbir.core.records import Record
from cbir.store.neighbours import Group, groups_of, quantised, quantised_bytes
from cbir.store.schema import CorruptDataError
from cbir.store.segment_files import FEWEST_QUANTISED, segment_files

# A posting's 64-bit id is the picture's slot in the segment, the feature's number in the picture, and its geometry.
SLOT_SHIFT, NUMBER_SHIFT = 48, 32
MOST_SLOTS = 1 << (64 - SLOT_SHIFT)
LAST_NUMBER = (1 << (SLOT_SHIFT - NUMBER_SHIFT)) - 1

_COLUMNS = {"id": np.int64, "size": np.int32, "features": np.int32}
_COLUMN_BYTES = 20
_BITS = 64
_POSTING_BYTES = 16  # a signature and an id
_HEADER_BYTES = 384
_RECORDS_A_BATCH = 128  # more would raise the peak memory of opening a compact index


@dataclass(frozen=True, eq=False)
class Segment:
    postings: Any
    """A faiss.IndexBinaryIVF with a list for each word."""
    summaries: np.ndarray
    """A row for each slot: the picture's id, size and feature count, and a field for each global descriptor."""
    list_lengths: np.ndarray
    columns: list[np.ndarray]
    """The ids, sizes and feature counts, each in one piece."""
    quantised: Mapping[Group, Any] = field(default_factory=dict)
    """A FAISS index for each group of global descriptors."""

    @classmethod
    def build(cls, records: Iterable[tuple[int, Record]], words: int, dimensions: Mapping[str, int]) -> Segment:
        # Words are assigned elsewhere, so the quantizer stays empty.
        postings = faiss.IndexBinaryIVF(faiss.IndexBinaryFlat(_BITS), _BITS, words)
        postings.is_trained, postings.nprobe = True, 1
        summaries: list[tuple[Any, ...]] = []
        lengths = np.zeros(words, np.int64)
        for batch in itertools.batched(records, _RECORDS_A_BATCH, strict=False):
            lengths += _add(postings, [record.features for _, record in batch], first_slot=len(summaries))
            summaries += [
                (id_, record.size, len(record.features), *(record.descriptors[name].copy() for name in dimensions))
                for id_, record in batch
            ]
        rows = np.array(summaries, _summary_type(dimensions))
        return cls(postings, rows, lengths, _columns(rows))

    def search(self, words: np.ndarray, signatures: np.ndarray, radius: int) -> tuple[np.ndarray, ...]:
        """For each word, the postings within the Hamming radius of its signature: limits, distances, ids."""
        codes = np.ascontiguousarray(signatures).view(np.uint8).reshape(-1, _BITS // 8)
        return self.postings.range_search_preassigned(codes, radius + 1, words.reshape(-1, 1), None)

    def write(self, stem: Path) -> None:
        """Raises OSError unless its files are whole and on the disk."""
        postings_file, summaries_file, scan_file = segment_files(stem)
        with _durable(postings_file) as stream:
            _write_postings(self.postings, stream)
        _write_array(summaries_file, self.summaries)
        if len(self.summaries) >= FEWEST_QUANTISED:
            _write_array(scan_file, self._scanned())

    @classmethod
    def open(cls, stem: Path, dimensions: Mapping[str, int]) -> Segment:
        """Raises ValueError or RuntimeError if a file is cut short."""
        postings_file, summaries_file, scan_file = segment_files(stem)
        name = str(postings_file)
        if name.isascii() or (os.name == "posix" and name.isprintable()):
            postings = faiss.read_index_binary(name, faiss.IO_FLAG_MMAP_IFC)
        else:  # FAISS cannot open such a name, and so cannot map it
            postings = faiss.deserialize_index_binary(np.fromfile(postings_file, np.uint8))
        summaries = _mapped(summaries_file).view(_summary_type(dimensions))
        if not scan_file.exists():
            lengths = np.fromiter(map(postings.invlists.list_size, range(postings.nlist)), np.int64)
            return cls(postings, summaries, lengths, _columns(summaries))
        (scanned,) = _mapped(scan_file)
        indexes = {group: _read_index(scanned["+".join(group)]) for group in groups_of(dimensions)}
        return cls(postings, summaries, scanned["list_lengths"], [scanned[name] for name in _COLUMNS], indexes)

    def _scanned(self) -> np.ndarray:
        """One record, with a field for each array, so that opening the segment need not touch its other files."""
        arrays = dict(zip(_COLUMNS, self.columns, strict=True)) | {"list_lengths": self.list_lengths}
        with one_faiss_thread():
            for group in groups_of(name for name in self.summaries.dtype.names or () if name not in _COLUMNS):
                arrays["+".join(group)] = faiss.serialize_index(quantised(self.summaries, group))
        return np.array([tuple(arrays.values())], [(name, array.dtype, array.shape) for name, array in arrays.items()])


def _columns(summaries: np.ndarray) -> list[np.ndarray]:
    return [summaries[name].astype(type_) for name, type_ in _COLUMNS.items()]


def _mapped(file: Path) -> np.ndarray:
    return np.asarray(np.load(file, mmap_mode="r"))


def _read_index(data: np.ndarray) -> Any:
    """`faiss.deserialize_index` would first copy the bytes."""
    return faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(data), data.size))


def _write_array(file: Path, array: np.ndarray) -> None:
    """Given a real file, NumPy writes through C, where a late failure goes unnoticed."""
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    with _durable(file) as stream:
        stream.write(buffer.getbuffer())


def _summary_type(dimensions: Mapping[str, int]) -> np.dtype:
    descriptors = [(name, "i1", (length,)) for name, length in dimensions.items()]
    return np.dtype([("id", "<i8"), ("size", "<u4", (2,)), ("features", "<u4"), *descriptors])


def segment_bytes(pictures: int, features: int, words: int, used_words: int, dimensions: Mapping[str, int]) -> int:
    """The size of such a segment's files. FAISS stores every list's length or, if that is less, those in use."""
    lengths = min(8 * words, 16 * used_words)
    size = _HEADER_BYTES + pictures * _summary_type(dimensions).itemsize + _POSTING_BYTES * features + lengths
    if pictures >= FEWEST_QUANTISED:
        size += _COLUMN_BYTES * pictures + 8 * words + quantised_bytes(pictures, sum(dimensions.values()))
    return size


def _add(postings: Any, batch: list[np.ndarray], first_slot: int) -> np.ndarray:
    """Add these pictures' features. Returns how many each word gained."""
    counts = np.array([len(features) for features in batch])
    features = np.frombuffer(b"".join(map(np.ndarray.tobytes, batch)), batch[0].dtype)
    gains = np.bincount(features["word"], minlength=postings.nlist)
    if len(gains) > postings.nlist:  # FAISS would write past its lists
        raise CorruptDataError("a feature has a word that the vocabulary lacks")
    if not len(features):
        return gains
    slots = np.repeat(np.arange(len(batch)) + first_slot, counts)
    numbers = (np.arange(len(features)) - np.repeat(counts.cumsum() - counts, counts)).clip(max=LAST_NUMBER)
    # Adding word by word keeps each list's end in the cache.
    order = np.argsort(features["word"], kind="stable")
    ids = (slots << SLOT_SHIFT | numbers << NUMBER_SHIFT | features["geometry"])[order]
    codes, words = features["signature"][order].view(np.uint8), features["word"][order].astype(np.int64)
    postings.add_core(len(ids), faiss.swig_ptr(codes), faiss.swig_ptr(ids), faiss.swig_ptr(words))
    return gains


def _write_postings(postings: Any, stream: BinaryIO) -> None:
    """FAISS swallows an error in its last flush, so the callback keeps its failures to itself until the end."""
    failures: list[BaseException] = []

    def write(data: bytes) -> int:
        try:
            if not failures:
                stream.write(data)
        except BaseException as failure:
            failures.append(failure)
        return len(data)

    writer = faiss.PyCallbackIOWriter(write)
    buffered = faiss.BufferedIOWriter(writer)
    faiss.write_index_binary(postings, buffered)
    del buffered  # flushes
    if failures:
        raise failures[0]


@contextlib.contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


@contextlib.contextmanager
def one_faiss_thread() -> Iterator[None]:
    """A query's search is too short to share out: idle OpenMP threads would only spin."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)
