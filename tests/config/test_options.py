"""Values as people type them."""

import contextlib
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.config import parsers
from recorder.config.options import OPTIONS, Options
from recorder.errors import UsageError


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("size", ["1920x1080", "1920X1080", "1920×1080", " 1920 x 1080\n"], (1920, 1080)),
        ("size", [[1920, 1080]], (1920, 1080)),
        ("region", ["640x480+10+20", "10,20 640x480", "640×480 +10 +20"], (10, 20, 640, 480)),
        ("fps", ["29.97", 29.97, "30000/1001"], Fraction(30000, 1001)),
        ("fps", ["30", 30, 30.0, "30 FPS", "３０"], 30),  # noqa: RUF001
        ("codec", ["H264", "h.264", "AVC"], "h264"),
        ("container", [".MKV", "matroska"], "mkv"),
        ("duration", ["5400", 5400, "90m", "1h30m", "1H 30min", "01:30:00", "1.5 hours"], 5400),
        ("duration", ["1.5s", "1500ms", "0:01.5", 1.5], 1.5),
        ("max_size", ["2 GB", "2g", "2000M", 2 * 10**9], 2 * 10**9),
        ("max_size", ["1.5 MiB"], 3 << 19),
        ("file_mode", ["640", "0640", "0o640", 640, 0o640], 0o640),
        ("cursor", [False, "no", "OFF", 0], False),
        ("monitor", [2, "2", " 2 "], "2"),
        ("region", [False], None),
    ],
)
def test_values_as_people_type_them(key, typed, meant):
    assert [getattr(Options.parse({key: value}), key) for value in typed] == [meant] * len(typed)


@pytest.mark.parametrize(
    ("key", "wrong"),
    [
        ("region", ["", " ", "640x480", "0x480+0+0", "640x480-10-10", "a"]),
        ("region", [0, True, [], [1, 2, 3, 4]]),
        ("monitor", ["", " ", [], True]),
        ("display", ["", "a\0b", "\ud800"]),
        ("fps", [0, -1, "nan", "inf", "1/0", "29,97", 1e9, True]),
        ("duration", [0, "-1", "1h30", "10x", "1:99", "9" * 5000]),
        ("max_size", [500, "1,5G", "lots"]),
        ("size", ["99999x1", "720q"]),
        ("file_mode", ["999", "rw", 440, "0200"]),
        ("encoder", ["libopenh264", "frei0r"]),
    ],
)
def test_wrong_values_are_refused_by_name(key, wrong):
    for value in wrong:
        with pytest.raises(UsageError, match=f"^{key} "):
            Options.parse({key: value})


NEARLY_VALID = st.text("0123456789xX×+-,.:/ hmsdGMiB\n", max_size=24)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | NEARLY_VALID,
    st.lists,
    max_leaves=6,  # Long lists take most of the time to make, and meet no other code.
)


@pytest.mark.parametrize("key", OPTIONS)
@given(value=ANYTHING)
def test_no_value_gives_anything_but_a_result_or_a_usage_error(key, value):
    try:
        Options.parse({key: value})
    except UsageError as error:
        assert key in str(error) and len(str(error)) < 2000


@given(NEARLY_VALID)
def test_what_parses_is_in_range_and_parses_again(typed):
    for parse in (parsers.rect, parsers.size, parsers.frame_rate, parsers.byte_size):
        value = None
        with contextlib.suppress(ValueError):
            value = parse(typed)
        assert value is None or parse(str(value)) == value
    with contextlib.suppress(ValueError):
        assert 0 < parsers.duration(typed) < 1e9


@pytest.mark.parametrize(
    "url",
    [
        "rtmp://h/app/SECRET",
        "rtsp://u:SECRET@h/p",
        "rtsp://u:SECRET/x@h/p",
        "udp://h:1?SECRET",
        "SECRET",
    ],
)
def test_no_secret_of_a_stream_is_shown(url):
    assert "SECRET" not in parsers.without_secrets(url)
