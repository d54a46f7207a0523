"""A moment in footage, as people type it. Which day a bare time means is left to the footage."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import NamedTuple

from recorder.config import parsers

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS: tuple[str, ...] = ("january", "february", "march", "april", "may", "june", "july")
_MONTHS += ("august", "september", "october", "november", "december")
_FIRST_UNIX_TIME = 1e9  # No recording lasts thirty years.
_YEARS = range(1970, 3000)
_CLOCK = re.compile(
    r"""(?:(?P<day>\d{4}-\d\d?-\d\d?|[a-z]{3,9})[.,]*(?:\s*at\b|t(?=\d)|_)?\s*)?
    (?:(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?)?
    \s*(?:(?P<half>[ap])\.?m\b\.?)?)?
    \s*(?P<zone>[+-]\d\d(?::?\d\d)?|[a-z][\w/+-]*)?""",
    re.VERBOSE | re.IGNORECASE,
)
_EXPECTED = (
    "expected a time such as 90, 1:30, -30s, mark:LABEL, text:TEXT, 2026-12-29 14:02, or Tue 2pm"
)


class Offset(NamedTuple):
    """A moment given in seconds from the start or the end of the footage."""

    seconds: float
    from_end: bool = False
    is_relative: bool = False  # As an end, it counts from the start of the stretch.


class AtMark(NamedTuple):
    """A moment given by a mark."""

    text: str  # a label, perhaps with +DURATION or -DURATION after it


class AtText(NamedTuple):
    """The moment at which a text first appeared, or one that is `shift` seconds from it."""

    query: str
    shift: float = 0.0


class Instant(NamedTuple):
    """A moment given as a Unix time."""

    wall: float
    is_from_now: bool = False  # as in `7d ago`. Then it may lie outside the footage.


class OnClock(NamedTuple):
    """A time of day, perhaps with a date or a weekday."""

    time: time
    zone: tzinfo | None = None  # None is the local one
    day: date | None = None
    weekday: int | None = None

    def walls_on(self, day: date) -> list[float]:
        """Returns its Unix times on `day`: none if summer time skips it, two if it repeats."""
        naive = datetime.combine(day, self.time)
        walls = {naive.replace(tzinfo=self.zone, fold=fold).timestamp() for fold in (0, 1)}
        return [
            wall
            for wall in sorted(walls)
            if datetime.fromtimestamp(wall, self.zone).replace(tzinfo=None) == naive
        ]


Moment = Offset | AtMark | AtText | Instant | OnClock


def implied_zone(start: OnClock, start_wall: float, end: OnClock) -> tzinfo | None:
    """Returns the zone of an end that names none, or None for the local one.

    It is the start's zone, unless that only spells the local one. `CEST` in Berlin is such a
    spelling, and the local clock may leave it before the end.
    """
    local = datetime.fromtimestamp(start_wall).astimezone()
    zone = start.zone
    is_local = zone is not None and zone != UTC and zone.utcoffset(None) == local.utcoffset()
    comes_twice = len(end.walls_on(end.day or local.date())) > 1 and end.time > start.time
    return None if is_local and not comes_twice else zone


def as_text(value: object) -> str:
    """Checks a moment, and gives it in the form that a request carries."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        value = f"{value:.6f}"
    parse(text := parsers.text(value), in_folder=False)
    return text


def is_by_text(value: object) -> bool:
    return isinstance(value, str) and value.lstrip().lower().startswith("text:")


def _split_text(moment: str) -> tuple[str, str]:
    """Splits `text:TEXT-5s`. Only a number with a unit is a shift, so that `E-42` stays text."""
    text = moment.partition(":")[2]
    found = re.fullmatch(r"(.*\S)\s*([+-])\s*((?:[\d.]+(?:ms|s|min|m|h))+)", text, re.DOTALL)
    return (found[1], found[2] + found[3]) if found else (text, "")


def with_variable(moment: str) -> str:
    """Puts the variable's value into `text:env:NAME`. Any other moment stays as it is."""
    if not is_by_text(moment):
        return moment
    text, shift = _split_text(moment)
    # With a shift after it, the value's own end cannot be taken for one.
    return f"text:{parsers.with_variable(text)}{shift or ' '}"


def _offset(typed: str) -> Offset | Instant:
    seconds = re.sub(r"^[-−+]\s*", "", typed)  # noqa: RUF001
    from_end = seconds != typed and not typed.startswith("+")
    if re.fullmatch(r"0[0:.]*\s*(ms|s|m|h)?", seconds):
        return Offset(0.0, from_end)
    with suppress(ValueError):
        if not from_end and _FIRST_UNIX_TIME <= float(seconds) < 10 * _FIRST_UNIX_TIME:
            return Instant(float(seconds))
    return Offset(parsers.duration(seconds), from_end, typed.startswith("+"))


def _zone(name: str | None) -> tzinfo | None:
    import zoneinfo
    from time import altzone, tzname
    from time import timezone as standard

    if not name:
        return None
    if name.upper() in ("Z", "UTC", "GMT"):
        return UTC
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?", name.upper()):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(span if offset[1] == "+" else -span)
    if name.upper() in tzname:
        return timezone(timedelta(seconds=-(altzone if tzname.index(name.upper()) else standard)))
    if "/" in name:  # The database's CET and EST do not mean what people do in summer.
        with suppress(KeyError, ValueError, OSError):
            return zoneinfo.ZoneInfo(name)
    raise ValueError(f"the zone {name!r} is unknown: write UTC, +02:00 or Europe/Berlin")


def _with_iso_date(typed: str) -> str:
    """Rewrites `Dec 29`, `29 December 2026` and a segment's stamp. No year means the latest."""
    typed = re.sub(r"_(\d\d)-(\d\d)-(\d\d)", r" \1:\2:\3", typed)
    day, month = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]{3,9})\.?"
    for form in (f"{month} {day}", f"{day} {month}"):
        found = re.match(rf"{form},?(?: (?P<year>\d{{4}}),?)?(?= |$)", typed, re.IGNORECASE)
        for number, name in enumerate(_MONTHS, 1):
            if found and name.startswith(found["month"].lower()):
                today, its_day = date.today(), int(found["day"])
                year = found["year"] or today.year - ((number, its_day) > (today.month, today.day))
                return f"{year}-{number}-{its_day}{typed[found.end() :]}"
    return typed


def _on_clock(typed: str) -> OnClock:
    found = _CLOCK.fullmatch(typed)
    if not found or not (found["day"] or found["minute"] or found["half"]):
        raise ValueError(_EXPECTED)
    word = (found["day"] or "").lower()
    weekdays = [number for number, name in enumerate(_WEEKDAYS) if word and name.startswith(word)]
    if word.isalpha() and not weekdays and word not in ("today", "yesterday"):
        raise ValueError(_EXPECTED)
    hour = int(found["hour"] or 0)
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("with am or pm, the hour is from 1 to 12")
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    second, micro = divmod(round(float((found["second"] or "0").replace(",", ".")) * 1e6), 10**6)
    moment = OnClock(time(hour, int(found["minute"] or 0), second, micro), _zone(found["zone"]))
    if weekdays:
        return moment._replace(weekday=weekdays[0])
    if word.isalpha():
        today = datetime.now(moment.zone).date()
        return moment._replace(day=today - timedelta(days=word == "yesterday"))
    if not word:
        return moment
    if (day := date(*map(int, word.split("-")))).year not in _YEARS:
        raise ValueError("no footage is from that year; leave that end out to take all there is")
    return moment._replace(day=day)


def _last_weekday(moment: OnClock) -> OnClock:
    """On a Tuesday, `last Tuesday` is a week ago, whereas a bare `Tuesday` may be today."""
    if moment.weekday is None:
        raise ValueError("after `last`, expected a weekday, as in `last Tuesday 14:02`")
    today = datetime.now(moment.zone).date()
    days_back = (today.weekday() - moment.weekday - 1) % 7 + 1
    return moment._replace(day=today - timedelta(days_back), weekday=None)


def parse(text: str, in_folder: bool) -> Moment:
    """Parses a moment. `14:02` is a time of day for a folder, but an offset for a file."""
    if text.lstrip().lower().startswith("mark:"):
        return AtMark(text.partition(":")[2])
    if is_by_text(text):
        query, shift = _split_text(text)
        seconds = float(f"{shift[0]}{parsers.duration(shift[1:])}") if shift else 0.0
        return AtText(parsers.sought_text(query), seconds)
    typed = " ".join(text.split())
    if typed.lower() == "now":
        return Instant(datetime.now().timestamp(), True)
    if typed.lower().endswith(" ago"):
        return Instant(datetime.now().timestamp() - parsers.duration(typed[: -len(" ago")]), True)
    if in_folder and re.fullmatch(r"\d\d?\.[0-5]\d", typed):
        raise ValueError(f"write {typed.replace('.', ':')} for the clock, or {typed}s for seconds")
    if not (in_folder and re.match(r"\d\d?:", typed)):
        with suppress(ValueError):
            return _offset(typed)
    if typed.lower().startswith("last "):
        return _last_weekday(_on_clock(typed[len("last ") :]))
    return _on_clock(_with_iso_date(typed))
