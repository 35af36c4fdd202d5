"""Several queries in one call: a bad one costs only itself."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from cbir.core.errors import PictureError, UsageError
from cbir.core.progress import Progress, tracked
from cbir.media.images import is_bystander
from cbir.media.scan import list_files
from cbir.search.results import Answer
from cbir.workers.pool import core_count


def answer_each(query: Callable[[str], Answer], paths: Iterable[str], progress: Progress) -> Iterator[Answer]:
    """Threads are enough here, as the decoders and the kernels release the GIL."""
    files = [(os.path.abspath(path), file) for path in paths for file in _files_at(path)]

    def answer(named: str, file: str) -> Answer | None:
        if os.path.isdir(file):
            return Answer(file, [], 0, f"no pictures in {file}: name a picture, or a folder that holds some")
        try:
            return query(file)
        except (PictureError, UsageError) as error:
            if isinstance(error, UsageError) and len(files) == 1:
                raise
            return None if is_bystander(error) and file != named else Answer(file, [], 0, str(error))

    threads = ThreadPoolExecutor(core_count())
    try:
        answered = set()
        answers = tracked(threads.map(answer, *zip(*files, strict=True)), len(files), "Searching", progress)
        for found, (named, _) in zip(answers, files, strict=True):
            if found is not None:
                answered.add(named)
                yield found
        for folder in dict.fromkeys(named for named, _ in files if named not in answered):
            yield answer(folder, folder)  # type: ignore[misc]
    finally:
        threads.shutdown(cancel_futures=True)


def _files_at(path: str) -> list[str]:
    return (os.path.isdir(path) and list_files([path])) or [os.path.abspath(path)]
