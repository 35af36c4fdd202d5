"""Run a converted model on ONNX Runtime: one picture or one text at a time, so that the results repeat."""

import functools
import json
import threading
from pathlib import Path
from typing import Any

import numpy as np

from cbir.core.errors import CbirError
from cbir.describe.neural.base import CONFIG, Config, Inputs, Model
from cbir.describe.neural.cache import folder_of, prepare
from cbir.describe.neural.weights import PICTURE_GRAPH, TEXT_GRAPH

_ERRORS_ONLY = 4
_opening = threading.Lock()


class Encoder:
    """Threads may share one. The text half is loaded only when words are given."""

    def __init__(self, model: Model, folder: Path) -> None:
        self.model, self._folder = model, folder
        self._sessions: dict[str, Any] = {}
        try:
            self.config: Config = json.loads((folder / CONFIG).read_bytes())
        except (OSError, ValueError) as error:
            raise self._damaged() from error

    def picture(self, pixels: np.ndarray, saliency: np.ndarray, share: float) -> np.ndarray:
        """The embedding of RGB pixels, from the most salient `share` of their patches."""
        return self.run(self.model.architecture.inputs(pixels, saliency, share, self.config))

    def text(self, words: str) -> np.ndarray:
        text = self.model.architecture.text
        assert text, "the caller has checked that the model takes words"
        return self.run(text.inputs(words, self._folder, self.config), TEXT_GRAPH)

    def run(self, inputs: Inputs, graph: str = PICTURE_GRAPH) -> np.ndarray:
        return self.session(graph).run(None, inputs)[0].ravel()

    def session(self, graph: str = PICTURE_GRAPH) -> Any:
        with _opening:
            if graph not in self._sessions:
                self._sessions[graph] = self._open(graph)
            return self._sessions[graph]

    def _open(self, graph: str) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # work is shared out by picture, and a thread pool does not survive a fork
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it is built fused
        options.log_severity_level = _ERRORS_ONLY
        try:
            return onnxruntime.InferenceSession(self._folder / graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise self._damaged() from error

    def _damaged(self) -> CbirError:
        return CbirError(f"the converted {self.model.name} does not load: delete {self._folder}, and try again")


def encoder_of(model: Model) -> Encoder:
    """This process's. The model is fetched first, if this machine lacks it."""
    return _encoder(model, folder_of(model))


@functools.lru_cache(maxsize=2)
def _encoder(model: Model, folder: Path) -> Encoder:
    return Encoder(prepare(model.name), folder)
