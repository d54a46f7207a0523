"""Which recording a verb means. These functions change nothing."""

from collections.abc import Callable, Sequence

from recorder.errors import StateError
from recorder.process.recording import RecordingProcess
from recorder.results import RecordingStatus, State

Preference = Callable[[RecordingProcess], object]


def narrowed(
    candidates: list[RecordingProcess], *preferences: Preference
) -> list[RecordingProcess]:
    """Applies each preference in turn, unless that would leave none."""
    for fits in (lambda one: not one.stopping, *preferences):
        candidates = [one for one in candidates if fits(one)] or candidates
    return candidates


def how_it_ended(status: RecordingStatus) -> str:
    where = f" and is in {status.output}" if status.output else ""
    return f"{status.name} ended ({status.error or status.reason}){where}"


def ambiguous(candidates: Sequence[RecordingProcess]) -> StateError:
    names = ", ".join(one.name for one in candidates)
    ended = [how_it_ended(one.final_status()) for one in candidates if one.ended.is_set()]
    if ended:
        return StateError(f"{'; '.join(ended)}; nothing was done, so pick one with --name: {names}")
    return StateError(f"several recordings are running; pick one with --name: {names}")


def not_under_way(login: RecordingStatus) -> StateError:
    if login.state == State.PAUSED:
        return StateError(
            f"{login.name!r} is paused and not running: use `recorder resume --name {login.name}`"
        )
    return StateError(f"{login.name!r} has failed, and waits to start again: {login.error}")


def none_found(
    name: str | None, running: Sequence[str], ended: Sequence[RecordingStatus]
) -> StateError:
    """Explains why no recording matches. With no `name`, `running` has only login recordings."""
    parts = ["nothing else is being recorded" if running else "nothing is being recorded"]
    if name:
        parts = [f"no recording named {name!r} is running"]
    parts += [how_it_ended(status) for status in ended if name in (None, status.name)][-1:]
    if running and name:
        parts.append(f"these are running: {', '.join(running)}")
    elif running:
        parts.insert(0, f"a login recording needs its --name: {', '.join(running)}")
    return StateError("; ".join(parts))
