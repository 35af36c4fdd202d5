"""The HTTP API's parameters and answers, as its OpenAPI page describes them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from cbir.core.errors import UsageError
from cbir.core.filters import parse_where
from cbir.core.types import Box
from cbir.store.browsing import Order
from cbir.store.rows import LARGEST_ID

Pixels = float


class _Filters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    within: list[str] = Field([], description="Search only in these folders. A relative path may start at a root.")
    after: str | None = Field(None, description="Only pictures taken from then on, such as 2021 or 2021-06-30.")
    before: str | None = Field(None, description="Only pictures taken before then.")
    where: list[str] = Field([], description="NAME=VALUE: only items with this metadata.")

    def filters(self) -> dict[str, Any]:
        """As the Python API takes them."""
        return {
            "within": self.within or None,
            "after": self.after,
            "before": self.before,
            "where": parse_where(self.where),
        }


class BrowseOptions(_Filters):
    name: str = Field("", max_length=200, description="Words that the file's name or the key has to hold.")
    order: Order = Field("added", description="added and latest go by when it was indexed; oldest and newest by date.")
    start: int = Field(0, ge=0, le=LARGEST_ID, description="How many pictures to pass over.")
    limit: int = Field(60, ge=1, le=1000)


class _Options(_Filters):
    top: int = Field(10, ge=1, le=10_000, description="How many results.")

    def arguments(self) -> dict[str, Any]:
        return self.model_dump() | self.filters()


class TextOptions(_Options):
    text: str = Field(description="What the pictures show, in English.")


class SearchOptions(_Options):
    box: str | None = Field(None, description="X1,Y1,X2,Y2: search for this part, in pixels of the upright picture.")
    verified_only: bool = Field(False, description="List only geometrically verified matches.")
    min_confidence: float = Field(0, ge=0, le=1, description="List only results with at least this confidence.")
    ranking: Literal["votes", "bof"] | None = Field(None, description="By default votes, and bof for dense features.")
    object: str | None = Field(None, description="Search with the features that this object model picks.")
    exclude_self: bool = Field(False, description="Do not list the query's own file, or whatever has its very bytes.")
    matches: bool = Field(False, description="Add each result's corresponding points.")

    def edges(self) -> Box | None:
        if self.box is None:
            return None
        try:
            left, top, right, bottom = map(float, self.box.split(","))
        except ValueError:
            raise UsageError(f"box is {self.box!r}: give four numbers, X1,Y1,X2,Y2") from None
        return left, top, right, bottom


class _Located(BaseModel):
    path: str | None = Field(description="Null for an item.")
    key: str | None = Field(description="An item's.")
    metadata: dict[str, Any] | None
    taken: str | None = Field(description="When the camera recorded it, as ISO 8601.")
    page: int | None = Field(description="From 1, in a document.")
    time: float | None = Field(description="In seconds, in a video.")


class Result(_Located):
    score: float
    verified: bool
    inliers: int
    region: list[tuple[Pixels, Pixels]] | None = Field(description="Where the query's four corners lie in it.")
    mirrored: bool
    width: int
    height: int
    relative_path: str | None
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
    hint: str | None = Field(None, description="What may help, if nothing was verified.")


class Picture(_Located):
    id: int
    width: int
    height: int
    bytes: int


class Pictures(BaseModel):
    pictures: list[Picture]
    next: int | None = Field(description="The `after` of the next page, if there is one.")


class Listing(BaseModel):
    pictures: list[Picture]
    matching: int = Field(description="How many pass, on all the pages.")


class Folder(BaseModel):
    path: str
    depth: int = Field(description="0 for a root.")


class Folders(BaseModel):
    folders: list[Folder]


class Status(BaseModel):
    version: str = Field(description="It changes whenever the index does.")
    images: int
    items: int
    bytes: int
    takes_words: bool = Field(description="Whether the index can be searched by words.")
    offline: list[str] = Field(description="The roots that are not there now.")
    confidence_words: list[tuple[float, str]] = Field(description="Each with the least confidence that it stands for.")


class Preview(BaseModel):
    width: int
    height: int
    image: str = Field(description="A small, upright JPEG, as a data URL.")


class Features(BaseModel):
    threshold: float = Field(description="The index's own.")
    max_features: int = Field(description="The index's cap, or 0.")
    min_features: int = Field(description="So many are kept at any threshold.")
    saliency: str | None = Field(description="The map, as a grey PNG in a data URL.")
    features: list[tuple[Pixels, Pixels, Pixels, float | None]] = Field(
        description="x, y, scale, and the highest threshold that keeps the feature: null if the cap drops it."
    )
    bytes: int = Field(description="The index's size now.")
    projected_bytes: list[int | None] = Field(description="Its size at the thresholds 0, 0.01, … 1.")


class Stored(BaseModel):
    key: str
    id: int
    replaced: bool


class Error(BaseModel):
    error: str
