"""Video, through PyAV. Frames come upright, with square pixels."""

import contextlib
import itertools
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any, BinaryIO

from PIL import Image

from cbir.core.dates import clock_seconds
from cbir.core.errors import NonImageError, PictureUnavailableError, UnreadableError, missing_extra
from cbir.core.places import Place
from cbir.core.progress import keep_alive
from cbir.media.files import is_read_error
from cbir.media.frame import Decoded, Frame
from cbir.media.limits import require_within_limit
from cbir.media.sampling import GLANCE_SIZE, Moment, sampled
from cbir.media.suffixes import suffix

# A playlist under a video's name would have FFmpeg open other files, or the network.
_CONTAINERS = {"format_whitelist": "asf,avi,dv,flv,matroska,mov,mpeg,mpegts,mxf,ogg", "protocol_whitelist": "none"}
_TURNS = {1: Image.Transpose.ROTATE_90, 2: Image.Transpose.ROTATE_180, 3: Image.Transpose.ROTATE_270}
_MOST_BAD_SHARE = 0.05  # of the packets: a broadcast or a camera drops a few
_LEAST_PRESENT_SHARE, _SLACK_SECONDS = 0.8, 1.0  # of the length that the header declares
_STEPS_BACK = (0, 5, 30)  # seconds: some containers seek only roughly


def frames(stream: BinaryIO, name: str, at: float | None) -> Iterator[Frame]:
    """The sampled ones, or the one that is shown `at` this time."""
    try:
        import av
    except ImportError:
        raise PictureUnavailableError(name, missing_extra("video", "video")) from None
    try:
        container = av.open(stream, "r", container_options=_CONTAINERS)
    except (av.FFmpegError, OSError) as error:
        if not isinstance(error, av.FFmpegError) and is_read_error(error):
            raise
        if suffix(name) in (".ts", ".mts"):
            raise NonImageError(name, "it is no video") from None  # TypeScript has the same suffixes
        raise UnreadableError("not a video in a known format, or it is damaged or cut short") from None
    with container:
        if not container.streams.video:
            raise NonImageError(name, "it has no pictures, only sound")
        reader = _Reader(container)
        yield from sampled(reader.moments()) if at is None else [reader.frame_at(at)]


class _Reader:
    def __init__(self, container: Any) -> None:
        from av.video.reformatter import VideoReformatter

        self._container, self._track = container, container.streams.best("video")
        if self._track is None or self._track.codec_context is None:
            raise UnreadableError("its video is in a codec that is not known, or is encrypted")
        decoder = self._track.codec_context
        require_within_limit(decoder.width, decoder.height)
        decoder.thread_count = 1  # work is shared out by file
        self._origin = (container.start_time or 0) / 1e6
        self._step = 1 / float(self._track.guessed_rate or 25)
        self._for_glances, self._for_frames = VideoReformatter(), VideoReformatter()
        self._packets = self._bad_packets = 0
        self._reached = 0.0

    def moments(self) -> Iterator[Moment]:
        yield from self._moments()
        declared = (self._container.duration or 0) / 1e6
        if self._bad_packets > _MOST_BAD_SHARE * self._packets or not self._packets:
            raise UnreadableError("its video is damaged or encrypted")
        if self._reached + _SLACK_SECONDS < _LEAST_PRESENT_SHARE * declared:
            raise UnreadableError(f"it is cut short, after {self._reached:.0f} of {declared:.0f} seconds")

    def frame_at(self, time: float) -> Frame:
        import av

        # The first frame is always decoded: it tells the decoder which encoder's faults to allow for.
        if (first := next(self._moments(), None)) and first.end > time:
            return first.frame()
        for back in (*_STEPS_BACK, time):
            with contextlib.suppress(av.FFmpegError):  # it then reads on from where it is
                self._container.seek(round((self._origin + max(time - back, 0)) * 1e6))
            moments = self._moments(from_key_frame=back < time)
            shown = next((moment for moment in moments if moment.end > time), None)
            if shown and (shown.start <= time or back >= time):
                return shown.frame()
        raise UnreadableError(f"it ends before {time:g} seconds")

    def _moments(self, from_key_frame: bool = False) -> Iterator[Moment]:
        """A frame lasts until the next, which in a screen recording may be long."""
        for (start, frame), (end, _) in itertools.pairwise(self._timed(self._decoded(from_key_frame))):
            glance = partial(self._glance, frame)
            yield Moment(start, end, glance, partial(self._frame, frame, start))

    def _timed(self, frames: Iterator[Any]) -> Iterator[tuple[float, Any]]:
        """Each frame with its time, and then the time at which the last one ends."""
        time, frame = -self._step, None
        for frame in frames:
            time = round(time + self._step if frame.time is None else max(frame.time - self._origin, 0), 3)
            yield time, frame
        if frame is None:
            self._bad_packets = self._packets
        else:
            yield time + max(self._step, float(frame.duration * (frame.time_base or 0))), None

    def _decoded(self, awaits_key_frame: bool) -> Iterator[Any]:
        """After a rough seek, the frames before the next key frame would be smeared."""
        import av

        with contextlib.suppress(av.InvalidDataError, av.EOFError):  # `moments` tells whether too much is missing
            for packet in self._container.demux():
                keep_alive()
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = float((stamp + (packet.duration or 0)) * packet.time_base) - self._origin
                    self._reached = max(self._reached, end)
                if packet.stream is self._track and (packet.is_keyframe or not awaits_key_frame):
                    awaits_key_frame = False
                    self._packets += 1
                    try:
                        yield from packet.decode()
                    except av.FFmpegError:
                        self._bad_packets += 1

    def _glance(self, frame: Any) -> Any:
        return self._for_glances.reformat(frame, *GLANCE_SIZE, "gray", interpolation="AREA").to_ndarray()

    def _frame(self, frame: Any, time: float) -> Frame:
        size = max(1, round(frame.width * (self._track.sample_aspect_ratio or 1))), frame.height
        turns = round(frame.rotation / 90) % 4

        def decode(shrinkage: float) -> Decoded:
            reduced = (max(1, round(side * shrinkage)) for side in size)
            image = Image.fromarray(
                self._for_frames.reformat(frame, *reduced, "rgb24", interpolation="AREA").to_ndarray()
            )
            return image.transpose(_TURNS[turns]) if turns else image, size[::-1] if turns % 2 else size

        return Frame(size, decode, self._taken, Place(time=time))

    def _taken(self) -> int | None:
        try:
            moment = datetime.fromisoformat(self._container.metadata["creation_time"])
            return clock_seconds(moment) if moment.year > 1970 else None
        except KeyError, ValueError:
            return None
