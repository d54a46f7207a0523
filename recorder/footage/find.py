"""Lists each time that a text appeared in a recording or a folder."""

import os
from contextlib import closing

from recorder.config.spec import FindSpec
from recorder.footage.archive import Archive, Place, list_folder, open_archives
from recorder.footage.fit import Progress
from recorder.footage.selection import Locator, NotCovered, parse_moment
from recorder.footage.text_search import TextSearch
from recorder.results import Found, Match
from recorder.text.matching import Query


def _matches_in(archive: Archive, spec: FindSpec, search: TextSearch, query: Query) -> list[Match]:
    first, last = Place(0, 0.0), Place(len(archive.paths) - 1, float("inf"))
    if spec.start or spec.end:
        start, end = (parse_moment(text, spec.source) for text in (spec.start, spec.end))
        first, last = Locator(archive, spec.source, search).ends(start, end)
    found = [
        (number, match)
        for number, matches in search.matches(query, archive, range(first.number, last.number + 1))
        for match in matches
    ]
    return [
        match
        for number, match in found
        if (number, match.time + match.duration) > first and (number, match.time) < last
    ]


def find_text(spec: FindSpec, progress: Progress = lambda *_: None) -> Found:
    search = TextSearch(spec.text_model, progress, spec.allowed_input)
    query, found = search.query(spec.query), Found([], [])
    archives = open_archives(spec.source, spec.series, spec.root)
    if archives[0].is_series and not spec.series:  # The folder may hold other videos too.
        archives += [one for one in list_folder(spec.source, spec.root) if not one.is_series]
    refusals = []
    for archive in archives:
        with closing(archive):
            try:
                found.matches += _matches_in(archive, spec, search, query)
            except NotCovered as refusal:
                refusals.append(refusal)
        if archive.problems and not os.path.isdir(spec.source):
            raise archive.problems[spec.source]
        found.notes += [f"not searched: {problem}" for problem in archive.problems.values()]
    if len(refusals) == len(archives):
        raise refusals[0]
    if all(match.wall for match in found.matches):
        found.matches.sort(key=lambda match: match.wall or 0)
    return found
