"""The user's own rules about a scalar."""

from typing import Self

from pydantic import Field, FiniteFloat, model_validator

from watcher.config.section import Section


class Threshold(Section):
    """A rule of the user's: a scalar beyond a value for some points in a row."""

    scalar: str = Field(min_length=1)
    mode: str = "train"
    above: FiniteFloat | None = None
    below: FiniteFloat | None = None
    points: int = Field(default=1, ge=1)

    @model_validator(mode="after")
    def _has_one_bound(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError("set either above or below")
        return self
