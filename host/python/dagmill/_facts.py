"""What `inspect` returns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_SYNONYMS = {
    "nodes": "nodes_stored",
    "edges": "edges_stored",
    "live_values": "peak_live_values",
    "metadata": "architecture_metadata",
}


class Facts(dict[str, Any]):
    """It has the command's keys, and also answers to shorter names for a few of them."""

    def __init__(self, file: str | None, facts: Mapping[str, Any]) -> None:
        super().__init__(model=file, **facts)

    def __missing__(self, key: str) -> Any:
        return self[_SYNONYMS[key]]
