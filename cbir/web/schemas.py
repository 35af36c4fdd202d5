"""The HTTP API's parameters and answers, as its OpenAPI page describes them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cbir.core.errors import UsageError
from cbir.core.types import Box

Pixels = float


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    top: int = Field(10, ge=1, le=10_000, description="How many results.")


class TextOptions(_Options):
    text: str = Field(description="What the pictures show, in English.")


class SearchOptions(_Options):
    box: str | None = Field(None, description="X1,Y1,X2,Y2: search for this part, in pixels of the upright picture.")
    verified_only: bool = Field(False, description="List only geometrically verified matches.")
    min_confidence: float = Field(0, ge=0, le=1, description="List only results with at least this confidence.")
    ranking: Literal["votes", "bof"] | None = Field(None, description="By default votes, and bof for dense features.")
    object: str | None = Field(None, description="Search with the features that this object model picks.")
    matches: bool = Field(False, description="Add each result's corresponding points.")

    def edges(self) -> Box | None:
        if self.box is None:
            return None
        try:
            left, top, right, bottom = map(float, self.box.split(","))
        except ValueError:
            raise UsageError(f"box is {self.box!r}: give four numbers, X1,Y1,X2,Y2") from None
        return left, top, right, bottom


class Result(BaseModel):
    path: str
    score: float
    verified: bool
    inliers: int
    region: list[tuple[Pixels, Pixels]] | None = Field(description="Where the query's four corners lie in it.")
    mirrored: bool
    width: int
    height: int
    relative_path: str
    id: int
    confidence: float | None = Field(
        description="The chance that it shows the query's object or place. Null for words."
    )
    matches: list[tuple[Pixels, Pixels, Pixels, Pixels]] = Field(
        default_factory=list, description="On request: x and y in the query, then x and y in this picture."
    )


class Answer(BaseModel):
    query: str | None = Field(description="The indexed picture's path, the upload's name, or the words.")
    results: list[Result]
    ms: float


class Picture(BaseModel):
    id: int
    path: str
    width: int
    height: int
    bytes: int


class Pictures(BaseModel):
    pictures: list[Picture]
    next: int | None = Field(description="The `after` of the next page, if there is one.")


class Preview(BaseModel):
    width: int
    height: int
    image: str = Field(description="A small, upright JPEG, as a data URL.")


class Features(BaseModel):
    threshold: float = Field(description="The index's own.")
    saliency: str | None = Field(description="The map, as a grey PNG in a data URL.")
    features: list[tuple[Pixels, Pixels, Pixels, float | None]] = Field(
        description="x, y, scale, and the highest threshold that keeps the feature: null if the cap drops it."
    )
    bytes: int = Field(description="The index's size now.")
    projected_bytes: list[int | None] = Field(description="Its size at the thresholds 0, 0.01, … 1.")


class Error(BaseModel):
    error: str
