"""Writes actions as a data set: two pictures for each, and a line in `metadata.jsonl`.

The folder loads as a Hugging Face `imagefolder`, which takes each `…file_name` for a picture.
"""

import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from PIL import Image

from recorder.config.destinations import Destination, IfExists
from recorder.footage.actions import Action
from recorder.outputs.storage import NewFile, write_whole

_PICTURES = {"before": "file_name", "after": "after_file_name"}


def without_pictures(action: Action) -> dict[str, Any]:
    return {name: value for name, value in action._asdict().items() if name not in _PICTURES}


def export_actions(
    actions: Iterable[Action], folder: str, mode: int, if_exists: IfExists
) -> Iterator[dict[str, Any]]:
    """Writes each action's pictures and yields its fields. The metadata is written last."""

    def destination(name: str) -> Destination:
        return Destination(os.path.join(folder, name), mode, if_exists)

    lines = []
    with closing(NewFile(destination("metadata.jsonl"))) as metadata:
        for number, action in enumerate(actions, 1):
            row = without_pictures(action)
            for side, column in _PICTURES.items():
                Image.fromarray(getattr(action, side)).save(png := io.BytesIO(), "PNG")
                row[column] = f"{number:06}-{side}.png"
                write_whole(destination(row[column]), png.getvalue())
            # A column must have one type, and a mark's data may be any JSON value.
            data = None if action.data is None else json.dumps(action.data)
            lines.append(json.dumps(row | {"data": data}) + "\n")
            yield row
        metadata.write_at(0, "".join(lines).encode())
        metadata.publish()
