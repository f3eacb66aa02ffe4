"""The lines of the table that the benchmark prints."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    measure: str
    figure: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_missed(self) -> bool:
        too_high = self.at_most is not None and self.figure > self.at_most
        return too_high or (self.at_least is not None and self.figure < self.at_least)

    def __str__(self) -> str:
        bounds = {"≤": self.at_most, "≥": self.at_least}
        target = " ".join(f"{sign} {at:,g}" for sign, at in bounds.items() if at is not None)
        figure = f"{self.figure:,.0f}" if abs(self.figure) >= 100 else f"{self.figure:.3g}"
        verdict = target and ("MISSED" if self.is_missed else "met")
        return f"  {self.measure:<62}{figure:>9} {self.unit:<5}{target:<13}{verdict}".rstrip()
