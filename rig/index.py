"""What indexes in this folder hold, read with none of the product's code."""

import json
from pathlib import Path

INPUT = ("button", "scroll", "key")


def input_rows(pattern="a.mp4"):
    lines = (line for path in sorted(Path().glob(f"{pattern}.jsonl")) for line in path.open())
    return [row for row in map(json.loads, lines) if row.get("type") in INPUT]


def typed(pattern="a.mp4"):
    return "".join(
        row["text"] or f"<{row['key']}>" for row in input_rows(pattern) if row["type"] == "key"
    )


def presses(pattern="a.mp4"):
    return [tuple(row["position"]) for row in input_rows(pattern) if row.get("pressed")]


def marks_in(index):
    rows = map(json.loads, Path(index).read_text().splitlines())
    return [row["label"] for row in rows if row.get("type") == "mark"]
