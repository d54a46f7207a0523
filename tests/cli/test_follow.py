"""`status --follow`, as a status bar runs it."""

import json

from rig.waiting import until

ODD = "<b>a_b & %{A:x:}"


def test_a_status_bar_follows_and_outlasts_the_daemon(screen, user):
    plain, waybar = (user.spawn("status", "--follow", *flags) for flags in ([], ["--json"]))
    name = ["--name", ODD]
    for command, sign, state in [
        ([], "", "idle"),
        (["start", *name], "●", "recording"),
        (["pause", "--toggle"], "⏸", "paused"),
        (["pause", "--toggle"], "●", "recording"),
        (["quit"], "", "idle"),
        (["start", *name], "●", "recording"),
    ]:
        if command:
            user.run(*command)
        line = f"{sign} <b>a_b & % {{A:x:}}" if sign else ""
        until(lambda line=line: plain.stdout.readline() == f"{line}\n")
        shown = next(one for one in map(json.loads, waybar.stdout) if one["class"] == state)
        assert shown["text"] == (sign and f"{sign} &lt;b&gt;a_b &amp; %{{A:x:}}")
    waybar.stdout.close()
    assert waybar.wait(20) == 0
