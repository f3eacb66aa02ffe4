"""Thinning a long series inside SQLite, which is several times faster than reading it whole."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

# Beside a lone min() or max(), SQLite gives the other columns of that very row. The spans are
# walked in order along the primary key, so nothing is sorted.
_IN_SPAN = "series_key = :key AND step >= start AND step < start + width"
_EXTREME = f"(SELECT step FROM (SELECT step, {{}}(value) FROM points WHERE {_IN_SPAN}))"
_OUTLINE = f"""
WITH RECURSIVE
  ends(first, last) AS (SELECT
    (SELECT min(step) FROM points WHERE series_key = :key),
    (SELECT max(step) FROM points WHERE series_key = :key)),
  spans(start, width) AS (
    SELECT first, (last - first) / :spans + 1 FROM ends
    UNION ALL SELECT start + width, width FROM spans, ends WHERE start + width <= last)
SELECT step, value FROM points WHERE series_key = :key AND step IN (
  SELECT first FROM ends
  UNION ALL SELECT last FROM ends
  UNION ALL SELECT {_EXTREME.format("min")} FROM spans
  UNION ALL SELECT {_EXTREME.format("max")} FROM spans
  UNION ALL SELECT (SELECT min(step) FROM points WHERE {_IN_SPAN} AND value IS NULL) FROM spans)
ORDER BY step
"""


def outline_rows(connection: Connection, series_key: int, spans: int) -> Sequence[Any]:
    """The (step, value) of both ends, and of each span's lowest, highest and first NaN point."""
    return connection.exec_driver_sql(_OUTLINE, {"key": series_key, "spans": spans}).all()
