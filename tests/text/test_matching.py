"""What a phrase matches, and what a secret does, in text as a reader gives it."""

import pytest

from recorder.config import parsers
from recorder.text.line import Line
from recorder.text.matching import Query
from recorder.text.secrets import Secret

TOKEN = "ghp_16C7e42F292c6912E7710c838347Ae178B4a"


def line(text, x=0, y=0, start=0.0, end=9.0):
    edges = [8 * number for number in range(len(text) + 1)]
    return Line(text, edges, [start] * len(text), [end] * len(text), 14, [(0.0, x, y)])


def hits(phrase, *lines):
    query = Query(parsers.sought_text(phrase))
    return list(query.hits([one.text for one in lines], lines.__getitem__))


@pytest.mark.parametrize(
    ("phrase", "read"),
    [
        ("card reader", "The CARD  Reader has failed"),
        ("card reader", "Cardreader"),
        ("Error 41", "Error: 4l."),
        ("Error 41", "Error41"),
        ("grosse", "Grösse"),
        ("Straße", "STRASSE"),
        ("cafe\u0301", "Cafe"),
        ("invoice 105", "lnvoice 1O5"),
        ("timeout", "ReadTimeout"),
        ("it's", "it’s"),  # noqa: RUF001
        ("1,50", "Total 1.50"),
        ("Balance -12", "Balance: -12."),
        ("Error 41", "Error - 41, again"),
        ("14:02", "at 14:02:33"),
        ("aIb7", "alb7"),
        ("エラー", "カードエラ一です"),
        ("C++", "in C++ only"),
        (r"re:E\d+", "code E42"),
        ("phrase:re: meeting", "Re: meeting"),
    ],
)
def test_it_is_found(phrase, read):
    assert len(hits(phrase, line(read))) == 1


@pytest.mark.parametrize(
    ("phrase", "read"),
    [
        ("Error 41", "Error 47"),
        ("Error 41", "Error 412"),
        ("Error 41", "Error 4 is back"),
        ("Error 41", "Error 4 lines"),
        ("41", "141"),
        ("15", "1.5"),
        ("1.5", "15"),
        ("Total 12", "Total 12.50"),
        ("Count 1", "Count 1,412"),
        ("50 EUR", "12.50 EUR"),
        ("Balance 12", "Balance -12"),
        ("Balance -12", "Balance 12"),
        ("fail", "Fall"),
        ("fall", "FAIL"),
        ("connected", "Disconnected"),
        ("ok", "to keep"),
        ("C++", "in C only"),
    ],
)
def test_it_is_not_found(phrase, read):
    assert not hits(phrase, line(read))


def test_a_phrase_goes_on_in_the_next_line_but_not_further_away():
    first = line("We are sorry: the card", 100, 100)
    (hit,) = hits("card reader error", first, line("reader error is back", 100, 120, start=2.0))
    assert (hit.start, hit.end, hit.box) == (2.0, 9.0, (100, 100, 176, 34))
    assert hits("card reader error", first, line("rea-", 100, 120), line("der error", 100, 140))
    assert not hits("card reader", first, line("reader", 100, 200))
    assert not hits("card reader", first, line("reader", 100, 80))
    assert not hits("card reader", first, line("reader", 100, 120, start=9.0, end=12.0))


@pytest.mark.parametrize("secret", [TOKEN, r"re:ghp_\w+"])
@pytest.mark.parametrize(
    ("before", "part", "after"),
    [
        ("TOKEN = ", TOKEN, " (new)"),
        ("key ", TOKEN.replace("1", "l").replace("_", " "), ""),
        ("key ", TOKEN.replace("838", "3"), " ok"),
        ("$ login ", TOKEN[:9], ""),
        ("", TOKEN[-8:], " is the end"),
        ("key ", TOKEN[:14], "… expires soon"),
    ],
)
def test_a_doubtful_part_of_a_secret_counts(secret, before, part, after):
    secret = Secret(parsers.sought_text(secret))
    secret.learn(TOKEN)
    ((first, last, *_),) = secret.parts(before + part + after)
    assert len(before) - 4 <= first <= len(before) and last >= len(before + part)
    assert not secret.parts("Nothing here is secret, not even 16 or 42")
