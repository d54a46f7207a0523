"""Prints one line for a status bar each time that something changes. It never polls."""

import recorder

SIGNS = {"recording": "●", "paused": "⏸"}


def show(daemon):
    recordings = daemon.status().recordings
    print(" ".join(f"{SIGNS.get(one.state, '…')} {one.name}" for one in recordings), flush=True)


with recorder.Client() as daemon:
    events = daemon.events()
    show(daemon)
    for event in events:
        if event["event"] != "quit":
            show(daemon)
