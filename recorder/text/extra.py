"""Finds the model file, and says how to install what reading needs."""

import os
from importlib.util import find_spec
from pathlib import Path

from recorder.errors import UsageError

_MODULES = ("rapidocr", "onnxruntime", "cv2", "rapidfuzz")
_PACKAGED_MODEL = "models/PP-OCRv6_rec_small.onnx"


def model_file(folder: str | None) -> Path:
    """Returns the model in the user's folder, or else RapidOCR's. It imports nothing heavy."""
    package, *others = map(find_spec, _MODULES)
    if not (package and package.origin and all(others)):
        raise UsageError(
            "reading text needs the `text` extra. Install recorderd again with it, "
            "as in: pip install 'recorderd[text]'"
        )
    if folder is None:
        return Path(os.path.dirname(package.origin), _PACKAGED_MODEL)
    if len(found := list(Path(folder).glob("*.onnx"))) != 1:
        raise UsageError(f"text_model {folder} must be a folder with exactly one .onnx file")
    return found[0]
