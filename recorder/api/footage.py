"""Python's way to `recorder clip`, `find` and `review`."""

import logging
import os
from typing import Any

from recorder.config import layers, parsers, paths
from recorder.config.option import check_keys, parsed
from recorder.config.options import FIND_OPTIONS, REVIEW_OPTIONS, ClipOptions
from recorder.config.resolve_footage import resolve_clip, resolve_find, resolve_review
from recorder.errors import UsageError
from recorder.footage.clip import make_clip
from recorder.footage.find import find_text
from recorder.footage.fit import Progress
from recorder.footage.text_search import TextSearch
from recorder.results import Clip, Match
from recorder.system import logs

PathLike = str | os.PathLike[str]
log = logging.getLogger(__name__)


def clip(
    source: PathLike,
    output: PathLike | None = None,
    *,
    progress: Progress = lambda stage, share: None,
    **options: Any,
) -> Clip:
    """Makes a new file from a recording or a folder of segments.

    `start`, `end` and `at` take seconds, a timedelta, a datetime, or text as the command does.
    `progress` is called with the name of a stage, and the share of it that is done.
    """
    chosen = ClipOptions.parse(layers.for_clip(layers.with_variables(options)))
    logs.be_verbose_if(chosen.verbose)
    path = paths.absolute(parsed("source", os.fspath(source), parsers.text))
    made = make_clip(resolve_clip(path, paths.output(output), chosen), progress)
    for warning in made.notes:
        log.warning("%s", warning)
    return made


def find(
    text: str, *sources: PathLike, progress: Progress = lambda stage, share: None, **options: Any
) -> list[Match]:
    """Returns each time that the text appeared in these recordings or folders, oldest first.

    `text` is a phrase, `re:PATTERN` or `env:NAME`. The options are `start`, `end`, `name` and
    `text_model`.
    """
    if not sources:
        raise UsageError("find needs a recording or a folder")
    check_keys(options, FIND_OPTIONS)
    query, matches = layers.sought(text), []
    chosen = ClipOptions.parse(layers.for_clip(layers.with_variables(options)))
    logs.be_verbose_if(chosen.verbose)
    for source in sources:
        path = paths.absolute(parsed("source", os.fspath(source), parsers.text))
        found = find_text(resolve_find(query, path, chosen), progress)
        matches += found.matches
        for warning in found.notes:
            log.warning("%s", warning)
    return matches


def review(
    *sources: PathLike,
    output: PathLike | None = None,
    text: bool = False,
    progress: Progress = lambda stage, share: None,
    **options: Any,
) -> str:
    """Writes one HTML page that plays these recordings or folders, and returns its path.

    With `text`, the page holds the text that was on the screen, and can search it.
    """
    from recorder.footage.review import entries_of, write_page  # Only this needs Pillow.

    given = [paths.absolute(parsed("source", os.fspath(one), parsers.text)) for one in sources]
    check_keys(options, REVIEW_OPTIONS)
    chosen = ClipOptions.parse(layers.for_clip(options))
    destination = resolve_review(given, paths.output(output), chosen)
    entries = list(dict.fromkeys(entry for source in given for entry in entries_of(source)))
    title = os.path.basename(os.path.abspath(given[0])) if len(given) == 1 else "Recordings"
    search = TextSearch(chosen.text_model, progress) if text else None
    page = write_page(entries, destination, title, chosen.input, progress, search=search)
    for problem in page.problems:
        log.warning("the page cannot play this one: %s", problem)
    return page.path
