"""The fixtures that the tests in this folder share."""

import pytest

from recorder.text.model import Model


@pytest.fixture
def model_calls(monkeypatch):
    """The text of each line that the model is asked to read."""
    calls, read = [], Model.read

    def counted(*arguments):
        calls.append((reading := read(*arguments)).text)
        return reading

    monkeypatch.setattr(Model, "read", counted)
    return calls
