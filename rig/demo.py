"""`make demo`: a moving test card on a private Xvfb, recorded over ZeroMQ on each convert path."""

from contextlib import closing
from pathlib import Path

import zmq

from rig.user import User
from rig.video import Video
from rig.waiting import paced
from rig.x11 import Xvfb

CHANGES, RATE = 60, 20


def call(socket, method, **params):
    socket.send_json({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    reply = socket.recv_json()
    if "error" in reply:
        raise SystemExit(reply["error"]["message"])
    return reply["result"]


def main(folder=Path("demo")):
    with closing(User()) as user, closing(Xvfb((1280, 720))) as screen, zmq.Context() as context:
        user.run("daemon", "--detach", env=screen.env)
        with context.socket(zmq.REQ) as socket:
            socket.connect(f"ipc://{user.sockets}/control")
            for convert in ("cpu", "gpu"):
                path = (folder / f"{convert}.mp4").absolute()
                screen.show(0)
                call(socket, "start", output=str(path), convert=convert, overwrite=True)
                for number in paced(range(1, CHANGES + 1), RATE):
                    screen.show(number)
                done = call(socket, "stop")
                kept = len(Video(path).numbers) - 1
                print(
                    f"{path}\n  convert {done['convert']}, {done['encoder']}, "
                    f"{done['duration']:.2f} s, {done['frames']} frames, "
                    f"{sum(done['dropped'].values())} dropped, {done['bytes'] / 1000:.0f} kB; "
                    f"{kept} of {CHANGES} changes decoded"
                )
                if kept < 0.9 * CHANGES:
                    raise SystemExit("too many changes are missing")


if __name__ == "__main__":
    main()
