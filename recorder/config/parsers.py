"""Parsers for values as people type them. Each raises ValueError that says what it expected."""

import math
import os
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from recorder.media.geometry import MAX_SIDE, Rect, Scale, Size

MAX_TEXT, MAX_NAME, MAX_DATA = 4096, 200, 32_000
WINDOW_ID = re.compile(r"0x([0-9a-f]{1,8})|[0-9]{1,9}", re.IGNORECASE)
ACTIVE, APP_PREFIX = "active", "app:"
PHRASE_PREFIX, PATTERN_PREFIX, VARIABLE_PREFIX = "phrase:", "re:", "env:"
STREAM_SCHEMES = ("rtmp", "rtmps", "rtsp", "udp")
_NUMBER = r"(?:\d{1,15}(?:\.\d{0,20})?|\.\d{1,20})"
_SIZE = r"(\d{1,9})\s*[x×*]\s*(\d{1,9})"
_SECONDS = {
    unit: seconds
    for seconds, units in {
        0.001: "ms msec millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for unit in units.split()
}


def _typed(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("expected text or a number")
    return text(str(value)).strip().lower()


def text(value: object) -> str:
    """Accepts text exactly as it is given, such as a file name or a title."""
    if not isinstance(value, str):
        raise ValueError("expected text")
    if not value.strip():
        raise ValueError("it is empty")
    if len(value) > MAX_TEXT:
        raise ValueError(f"it is longer than {MAX_TEXT} characters")
    if b"\0" in os.fsencode(value):
        raise ValueError("it holds a NUL character")
    return value


def name(value: object) -> str:
    """Parses the name or the number of something."""
    return text(str(value) if type(value) is int else value).strip()


def recording_name(value: object) -> str:
    if len(given := name(value)) > MAX_NAME or not given.isprintable():
        raise ValueError(f"expected at most {MAX_NAME} printable characters")
    return given


def label(value: object) -> str:
    if type(value) not in (str, int, float) or len(str(value)) > MAX_TEXT:
        raise ValueError(f"expected text of at most {MAX_TEXT} characters")
    return str(value)


def with_variable(value: Any) -> Any:
    """Replaces `env:NAME` by that variable's value, as a phrase. Other values stay as they are."""
    if not (isinstance(value, str) and value.startswith(VARIABLE_PREFIX)):
        return value
    if not (found := os.environ.get(name := value.removeprefix(VARIABLE_PREFIX).strip())):
        raise ValueError(f"the variable {name} is empty, or not exported")
    return PHRASE_PREFIX + found


def sought_text(value: object) -> str:
    """Parses a text to look for into `phrase:TEXT` or `re:PATTERN`. No message repeats the text."""
    given = text(str(value) if type(value) is int else value)
    if given.startswith(VARIABLE_PREFIX):  # A client must not learn of the daemon's variables.
        raise ValueError("env: works only on the command line and in Python: send the text itself")
    if given.startswith(PATTERN_PREFIX):
        try:
            pattern = re.compile(given.removeprefix(PATTERN_PREFIX))
        except (re.error, OverflowError, RecursionError) as error:
            place = getattr(error, "colno", 1)
            raise ValueError(f"the regular expression is wrong at character {place}") from None
        if pattern.fullmatch(""):
            raise ValueError("the regular expression matches an empty text")
        return given
    if not any(map(str.isalnum, phrase := given.removeprefix(PHRASE_PREFIX).strip())):
        raise ValueError("expected at least one letter or digit")
    return PHRASE_PREFIX + phrase


def data(value: object) -> object:
    """Accepts any JSON value of modest size."""
    import json

    try:
        encoded = json.dumps(value, allow_nan=False)
    except (TypeError, RecursionError) as error:
        raise ValueError(f"expected what JSON can hold: {error}") from None
    if len(encoded) > MAX_DATA:
        raise ValueError(f"it is longer than {MAX_DATA} bytes as JSON")
    return json.loads(encoded)


def json_text(value: object) -> object:
    import json

    try:
        return json.loads(str(value))
    except (ValueError, RecursionError) as error:
        raise ValueError(f'expected JSON, such as \'{{"tool": "click"}}\': {error}') from None


def command(value: object) -> list[str]:
    """Splits a program and its arguments. They are quoted as for a shell, but none runs."""
    import shlex

    return shlex.split(text(value))


def switch(value: object) -> bool:
    word = str(value).lower() if isinstance(value, bool) else _typed(value)
    if word in ("true", "yes", "on", "1"):
        return True
    if word in ("false", "no", "off", "0"):
        return False
    raise ValueError("expected true or false")


def choice(*names: str, aliases: Mapping[str, str] | None = None) -> Callable[[object], str]:
    def parse(value: object) -> str:
        word = re.sub(r"[.\-]", "", _typed(value))
        word = (aliases or {}).get(word, word)
        if word not in names:
            raise ValueError(f"expected one of {', '.join(names)}")
        return word

    return parse


def duration(value: object) -> float:
    """Parses `90`, `1.5s`, `10m`, `1h30m` or `01:30:00` into seconds."""
    typed = _typed(value)
    if re.fullmatch(_NUMBER, typed):
        seconds = float(typed)
    elif re.fullmatch(r"\d{1,6}(:[0-5]\d){1,2}(\.\d{1,9})?", typed):
        seconds = sum(float(part) * 60**n for n, part in enumerate(reversed(typed.split(":"))))
    else:
        part = rf"({_NUMBER})\s*([a-z]+)\s*"
        parts = re.findall(part, typed) if re.fullmatch(f"(?:{part})+", typed) else []
        if not parts or any(unit not in _SECONDS for _, unit in parts):
            raise ValueError("expected a duration such as 90, 1.5s, 10m, 1h30m or 01:30:00")
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if not 0 < seconds <= 3650 * 86400:
        raise ValueError("expected more than zero, and at most ten years")
    return seconds


def byte_size(value: object) -> int:
    """Parses `500M` or `2 GB` (powers of 1000) or `2GiB` (powers of 1024) into bytes."""
    match = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(i?))?b?", _typed(value))
    if not match:
        raise ValueError("expected a size such as 500M, 2 GB or 1.5GiB")
    power = " kmgt".index(match[2] or " ")
    count = int(Fraction(match[1]) * (1024 if match[3] else 1000) ** power)
    if count < 10_000:
        raise ValueError("expected at least 10 kB; a bare number counts bytes")
    return count


def bit_rate(value: object) -> int:
    """Parses `6M`, `2500k` or `6 Mbit/s` into bits a second."""
    if re.search(r"B(/s|ps)?$", str(value).strip()):
        raise ValueError("B could mean bytes: count in bits, such as 6M or 6 Mbit/s")
    match = re.fullmatch(rf"({_NUMBER})\s*([kmg]?)(?:bits?|b)?(?:/s|ps)?", _typed(value))
    if not match:
        raise ValueError("expected a rate such as 6M, 2500k or 6 Mbit/s")
    rate = int(Fraction(match[1]) * 1000 ** " kmg".index(match[2] or " "))
    if not 50_000 <= rate <= 1_000_000_000:
        raise ValueError("expected from 50k to 1G; a bare number counts bits a second")
    return rate


def frame_rate(value: object) -> Fraction:
    typed = _typed(value).removesuffix("fps").strip()
    if ratio := re.fullmatch(r"(\d{1,6})\s*/\s*([1-9]\d{0,5})", typed):
        rate = Fraction(int(ratio[1]), int(ratio[2]))
    elif re.fullmatch(_NUMBER, typed):
        rate = Fraction(typed)
        # 29.97 is how people write 30000/1001.
        for whole in (24, 30, 48, 60, 120):
            if math.isclose(rate, whole / 1.001, abs_tol=0.005):
                rate = Fraction(whole * 1000, 1001)
    else:
        raise ValueError("expected a rate such as 30, 29.97 or 30000/1001")
    if not Fraction(1, 100) <= rate <= 500:
        raise ValueError("expected between 0.01 and 500 frames a second")
    return rate.limit_denominator(1001)


def speed(value: object) -> float:
    """Parses `2`, `2x` or `0.5×` into a factor."""
    found = re.fullmatch(rf"({_NUMBER})\s*[x×]?", _typed(value))
    if not found or not 0.25 <= float(found[1]) <= 100:
        raise ValueError("expected a factor from 0.25 to 100, such as 2 or 0.5")
    return float(found[1])


def _sides(width: str, height: str) -> Size:
    sides = Size(int(width), int(height))
    if min(sides) < 1 or max(sides) > MAX_SIDE:
        raise ValueError(f"expected a width and a height between 1 and {MAX_SIDE}")
    return sides


def size(value: object) -> Size:
    if isinstance(value, list | tuple):
        value = "x".join(map(_typed, value))
    if match := re.fullmatch(_SIZE, _typed(value)):
        return _sides(*match.groups())
    raise ValueError("expected WxH, such as 1280x720")


def size_or_scale(value: object) -> Size | Scale:
    typed = "" if isinstance(value, list | tuple) else _typed(value)
    if (match := re.fullmatch(r"(\d{1,5})\s*p", typed)) and 2 <= int(match[1]) <= MAX_SIDE:
        return Scale(height=int(match[1]))
    if (match := re.fullmatch(rf"({_NUMBER})\s*%", typed)) and 1 <= float(match[1]) <= 800:
        return Scale(percent=float(match[1]))
    if typed and not re.fullmatch(_SIZE, typed):
        raise ValueError("expected WxH such as 1280x720, a height such as 720p, or 1% to 800%")
    return size(value)


def rect(value: object) -> Rect:
    """Parses X11's `WxH+X+Y`, or slurp's `X,Y WxH`."""
    typed = _typed(value)
    if match := re.fullmatch(rf"{_SIZE}\s*\+\s*(-?\d{{1,6}})\s*[+,]\s*(-?\d{{1,6}})", typed):
        width, height, x, y = match.groups()
    elif match := re.fullmatch(rf"(-?\d{{1,6}})\s*,\s*(-?\d{{1,6}})\s+{_SIZE}", typed):
        x, y, width, height = match.groups()
    else:
        raise ValueError("expected WxH+X+Y or X,Y WxH, such as 640x480+10+20")
    return Rect(int(x), int(y), *_sides(width, height))


def file_mode(value: object) -> int:
    """Parses permissions from `640` or `"0640"`, or from the number that 0o640 is."""
    if type(value) is int and 0o600 <= value <= 0o777:
        if value in (400, 440, 444):
            raise ValueError(f'it could be octal or decimal: write "0{value}"')
        return value
    if match := re.fullmatch(r"(?:0o?)?([4-7][0-7]{2})", _typed(value)):
        return int(match[1], 8)
    raise ValueError("expected an octal mode that lets the owner read, such as 0640")


def quality(value: object) -> int:
    """Parses a level or a number into a quantiser on x264's scale, where lower is better."""
    named = {"low": 30, "medium": 24, "high": 18, "best": 10}
    typed = _typed(value)
    if typed in named:
        return named[typed]
    if re.fullmatch(r"\d\d?", typed) and 1 <= int(typed) <= 51:
        return int(typed)
    raise ValueError(f"expected {', '.join(named)}, or a quantiser from 1 (best) to 51")


def audio_device(value: object) -> str:
    given = name(value)
    if given.lower().startswith(APP_PREFIX):
        if not (program := given[len(APP_PREFIX) :].strip()):
            raise ValueError("expected a program's name after app:, as `recorder sources` lists it")
        return APP_PREFIX + program
    return {"system": "system", "mic": "mic", "microphone": "mic"}.get(given.lower(), given)


def stream_url(value: object) -> str:
    from urllib.parse import urlsplit

    scheme, _, rest = name(value).partition(":")
    url = f"{scheme.lower()}:{rest}"
    try:
        parts = urlsplit(url)
        reachable = parts.hostname and (parts.port or parts.scheme != "udp")
    except ValueError:  # Its message may hold the key.
        reachable = False
    if not reachable or parts.scheme not in STREAM_SCHEMES or not re.fullmatch(r"[!-~]+", url):
        raise ValueError("expected rtmp://HOST/APP/KEY, rtsp://HOST/PATH or udp://HOST:PORT")
    return url


def without_secrets(url: str) -> str:
    """Returns only the scheme and the host, since a password or a key may be anywhere else."""
    found = re.match(r"\s*(\w{1,8}://)(?:[^/]*@)?([^/?#@\s]*)(\S?)", url)
    # After a later "@", what looks like the host may be half a password.
    if not found or "@" in url[found.end(2) :]:
        return f"{found[1] if found else ''}…"
    return f"{found[1]}{found[2]}{'/…' if found[3] else ''}"


def redacted(line: str, url: str) -> str:
    """Hides each word of `line` that may come from the secret parts of `url`, even in part."""
    from urllib.parse import unquote, urlsplit

    parts = urlsplit(url)
    secret = " ".join([parts.netloc.rpartition("@")[0], parts.path, parts.query, parts.fragment])
    words = set(re.findall(r"\w+", f"{secret} {unquote(secret)}"))

    def hide(found: re.Match[str]) -> str:
        word = found[0]
        overlaps = any(
            len(min(word, one, key=len)) > 3 and (word in one or one in word) for one in words
        )
        return "…" if word in words or overlaps else word

    return re.sub(r"\w+", hide, line)


def tcp_address(value: object) -> str:
    found = re.fullmatch(r"(?:tcp://)?([\w.*-]+|\[[0-9a-f:]+\]):(\d{1,5})/?", _typed(value))
    if not found or not 0 < int(found[2]) < 65535:
        raise ValueError("expected tcp://HOST:PORT")
    return f"tcp://{found[1]}:{found[2]}"


def curve_key(value: object) -> str:
    if not re.fullmatch(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}", key := name(value)):
        raise ValueError("expected the 40 characters that `recorder keygen` prints, in 'quotes'")
    return key
