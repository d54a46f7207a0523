"""What a client that comes over TCP may do. Whatever is not opened here is closed to it."""

import os
from typing import Any, TypeVar
from urllib.parse import unquote

from msgspec.structs import replace

from recorder.config import layers, outputs, paths, spec
from recorder.config.option import Taker, shown
from recorder.config.options import START_OPTIONS, DaemonOptions, Options
from recorder.config.paths import index_path
from recorder.config.resolve import resolve_login, resolve_source
from recorder.daemon.verbs import Verb
from recorder.errors import UsageError
from recorder.media.levels import check_drawn

Footage = TypeVar("Footage", bound=spec.FootageSpec)


def _refusal(what: str) -> UsageError:
    return UsageError(f"a remote client {what}")


def _not_in_allow_footage(name: str) -> UsageError:
    return UsageError(f"the footage of {name!r} is not in the daemon's allow_footage")


def _check_inside(path: str) -> None:
    if not paths.is_inside(path, folder := paths.recordings_folder()):
        raise _refusal(f"can only write or delete inside the daemon's output folder, {folder}")


class RemotePolicy:
    """Checks a remote client's requests, and the specs that they resolve to."""

    def __init__(self, options: DaemonOptions) -> None:
        self._options = options

    def admit(self, method: str, verb: Verb, params: dict[str, Any]) -> str | None:
        """Refuses what is closed to remote clients. Returns OUT, inside the output folder."""
        if not verb.is_remote:
            raise _refusal(f"cannot ask for {method}")
        if "session" in params:
            raise _refusal("cannot name a session")
        closed = (key for key, option in verb.options.items() if Taker.REMOTE not in option.takers)
        if refused := sorted(params.keys() & closed):
            raise _refusal(f"cannot set {', '.join(refused)}")
        if params.get("mask") is False:
            raise _refusal("cannot lift the daemon's masks")
        if (output := params.get("output")) is None:
            return None
        if ".." in output.split("/"):  # Making its missing folders could reach outside.
            raise _refusal("cannot have '..' in its output")
        _check_inside(path := os.path.join(paths.recordings_folder(), str(output)))
        return path

    def check_recording(self, recording: spec.RecordingSpec, name: str | None) -> None:
        self.check_source(recording.source, name)
        if recording.input and recording.input.level.exceeds(self._options.allow_input):
            raise UsageError(
                f"input {recording.input.level} is not within the daemon's allow_input "
                "(--no-input and --no-show-input turn off what its config sets)"
            )
        for output in recording.outputs:
            if isinstance(output, outputs.DiskSpec):
                self.check_on_disk(output)
            elif isinstance(output, outputs.StreamSpec):
                if output.url != _own_options(name).stream:
                    self._check_stream(output)
            elif not isinstance(output, outputs.ReplaySpec):  # Each of its saves is checked.
                raise _refusal("cannot use this kind of output")

    def check_display(self, source: spec.SourceSpec, name: str | None = None) -> None:
        if source.display not in (_own_options(name).display, *self._options.allow_display):
            raise UsageError(f"display {source.display!r} is not in the daemon's allow_display")

    def check_source(self, source: spec.SourceSpec, name: str | None = None) -> None:
        self.check_display(source, name)
        own = resolve_source(_own_options(name))
        if not set(source.masks) >= set(own.masks):
            raise _refusal("cannot lift the daemon's masks")

    def check_on_disk(self, output: outputs.DiskSpec | spec.ScreenshotSpec | spec.ClipSpec) -> None:
        _check_inside(output.destination.path)
        if not isinstance(output, outputs.SegmentsSpec):  # Their indexes are inside their folder.
            _check_inside(index_path(output.destination.path))

    def confined_save(self, save: spec.SaveSpec, name: str, download: bool) -> spec.SaveSpec:
        self.check_on_disk(save.file)
        # Even a save that stays here could be fetched afterwards, with a clip.
        if name in layers.login_outputs() and name not in self._options.allow_footage:
            raise _not_in_allow_footage(name)
        return replace(save, allowed_input=self._options.allow_input) if download else save

    def confined_clip(self, clip: spec.ClipSpec, source: str, names_input: bool) -> spec.ClipSpec:
        self.check_on_disk(clip)
        allowed = self._options.allow_input
        if clip.input and clip.input.exceeds(allowed):
            if names_input:
                raise UsageError(f"input {clip.input} is not within the daemon's allow_input")
            clip = replace(clip, input=allowed)
        return self.confined(clip, source)

    def confined(self, job: Footage, source: str) -> Footage:
        """Limits what a job reads. `source` is in the output folder, or a login recording."""
        allowed = self._options.allow_input
        job = replace(job, allowed_input=allowed)
        folder = str(paths.recordings_folder())
        logins = layers.login_outputs()
        if source in logins and (input := resolve_login(source).input):
            # Videos from before version 0.3 do not say what is drawn on them.
            check_drawn(input.drawn, allowed, f"the footage of {source!r}")
        if source in logins and source in self._options.allow_footage:
            path = logins[source] or folder
            if os.path.isdir(path):  # Other recordings may share its folder.
                return replace(job, source=path, root=path, series=source)
            return replace(job, source=path, root=os.path.dirname(path))
        path = os.path.join(folder, source)
        if source in logins and not os.path.lexists(path):
            if not paths.is_inside(path := logins[source] or folder, folder):
                raise _not_in_allow_footage(source)
            job = replace(job, series=source)
        if not paths.is_inside(path, folder):
            raise _refusal(f"can only read inside the daemon's output folder, {folder}")
        return replace(job, source=path, root=folder)

    def _check_stream(self, stream: outputs.StreamSpec) -> None:
        if ".." in unquote(stream.url).replace("\\", "/").split("/"):
            raise _refusal("cannot have '..' in its stream")
        # URLs are compared as text, so that no two parsers can disagree about the host.
        for allowed in (url.rstrip("/") for url in self._options.allow_stream):
            has_paths = not allowed.startswith("udp:")
            if stream.url == allowed or (has_paths and stream.url.startswith(f"{allowed}/")):
                return
        raise UsageError(
            f"stream {shown('stream', stream.url)} is not in the daemon's allow_stream"
        )


def _own_options(name: str | None) -> Options:
    """Returns the options as the daemon's own settings give them, without the client's."""
    return Options.parse(layers.merged({}, START_OPTIONS, name))
