"""Steps with login recordings."""

import os
import signal

from rig.waiting import until


def state_of(client, name):
    return [one.state for one in client.status(name).recordings]


def log_in_with(stage, table):
    stage.user.write_config(f"[recordings.login]\n{table}")
    stage.user.start_daemon()
    until(lambda: state_of(stage.client, "login") == ["recording"])


def crash(stage, name):
    before = len(stage.client.status().ended)
    os.kill(stage.status(name).pid, signal.SIGKILL)
    until(lambda: len(stage.client.status().ended) > before)
