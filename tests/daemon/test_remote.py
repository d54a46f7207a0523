"""Control over TCP, and what a remote client may not do."""

import contextlib
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import zmq
from msgspec.structs import replace
from PIL import Image

import recorder
from recorder.config.destinations import Spec
from recorder.config.option import Group, Option, Taker
from recorder.config.options import DaemonOptions, Options
from recorder.config.resolve import resolve_recording
from recorder.daemon.remote import RemotePolicy
from recorder.daemon.service import VERBS
from recorder.daemon.verbs import Verbs
from rig.footage import counting, segment_path, text, write_footage
from rig.index import input_rows, presses, typed
from rig.patches import Gate
from rig.receivers import free_port
from rig.stage import Stage
from rig.user import alive, family, make_keys
from rig.video import Video
from rig.waiting import until
from rig.x11 import Painter


def listen_on_tcp(user, *daemon_flags):
    """Starts a daemon that admits our key. Returns the keywords that reach it."""
    server, client = make_keys()
    address = f"tcp://127.0.0.1:{free_port(2)}"
    user.run("daemon", "--detach", "--listen", address, f"--allow={client}", *daemon_flags)
    return {"connect": address, "server_key": server, "key_file": "c"}


@pytest.fixture
def remote(screen, user):
    """The keywords that reach a daemon whose output folder is `out`."""
    (user.home / "out").mkdir()
    user.write_config("[daemon]\nallow_stream = 'rtmp://127.0.0.1:9/live'\n")
    return listen_on_tcp(user, "--output-folder=out")


def flags(remote):
    return [f"--{key.replace('_', '-')}={value}" for key, value in remote.items()]


def test_the_right_keys(remote, screen, user):
    assert user.run("keygen").stdout.strip() == remote["server_key"]
    assert os.stat("c").st_mode & 0o777 == 0o600
    with recorder.Client(**remote) as client:
        events = client.events(timeout=20)
        user.run(*flags(remote), "start", "job/a.mp4")
        assert next(events)["event"] == "started"
        Stage(screen, user, client).play([1])
        user.run("stop", env={f"RECORDER_{key.upper()}": value for key, value in remote.items()})
        assert next(events)["event"] == "stopped"
    assert Video("out/job/a.mp4").numbers == [0, 1]
    assert user.run("screenshot", *flags(remote)).stdout.startswith(f"{user.home}/out/screenshot")


@pytest.mark.own_daemon
def test_wrong_keys_and_none(remote, user, client):
    stranger = user.run("keygen", "--key-file=s").stdout.strip()
    assert "does not know this client" in user.error("start", *flags(remote | {"key_file": "s"}))
    assert "server key" in user.error("start", *flags(remote | {"server_key": stranger}))
    assert "--server-key" in user.error("start", "--connect", remote["connect"], status=2)
    user.error("status", *flags(remote | {"connect": f"127.0.0.1:{free_port(2)}"}), status=3)
    host, _, port = remote["connect"].rpartition(":")
    for secure in (False, True):
        with (
            zmq.Context() as context,
            context.socket(zmq.DEALER) as ask,
            context.socket(zmq.SUB) as hear,
        ):
            hear.subscribe(b"")
            for step, socket in enumerate((ask, hear)):
                socket.linger, socket.sndtimeo = 0, 1000
                if secure:
                    socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
                    socket.curve_serverkey = remote["server_key"].encode()
                socket.connect(f"{host}:{int(port) + step}")
                if socket is ask:
                    ask.send_json({"jsonrpc": "2.0", "id": 1, "method": "quit"})
            client.start()
            client.stop()
            assert zmq.select([ask, hear], [], [], 0.3)[0] == []


def test_tcp_is_never_open_without_keys(user):
    listen = ["daemon", "--listen", f"tcp://127.0.0.1:{free_port(2)}"]
    assert "--allow" in user.error(*listen, status=2)
    assert "keygen" in user.error(*listen, "--allow", "0" * 40, status=2)


@pytest.mark.own_daemon
def test_a_remote_client_stays_in_the_output_folder(remote, user, client):
    (user.home / "victim").write_text("precious")
    links = {"up": "..", "link.mp4": "../victim", "i.mp4.jsonl": "../victim", "new.mp4": "../new"}
    for name, target in links.items():
        os.symlink(target, f"out/{name}")
    client.start("local.mp4", name="local", replay=10)
    before = set(os.listdir())
    with recorder.Client(**remote) as far:
        outside = ("../a.mp4", "x/../../a.mp4", f"{user.home}/a.mp4")
        for output in (*outside, "up/a.mp4", "link.mp4", "new.mp4", "i.mp4"):
            has_index = [far.start, far.save]
            for ask in has_index if output == "i.mp4" else [*has_index, far.screenshot]:
                with pytest.raises(recorder.UsageError, match="remote client"):
                    ask(output, overwrite=True)
        with pytest.raises(recorder.UsageError, match="remote client"):
            far.start(user.home / "out", sequence=True, index=True)
        for ask in (
            far.config,
            lambda: far.start(mask=False),
            lambda: far.stop("local", discard=True),
        ):
            with pytest.raises(recorder.UsageError, match="remote client"):
                ask()
        assert far.start("~/a.mp4").output == f"{user.home}/out/~/a.mp4"
    assert set(os.listdir()) == before and (user.home / "victim").read_text() == "precious"


def test_a_remote_client_aims_only_where_the_config_allows(remote, screen):
    with recorder.Client(**remote) as far:
        for url in (
            "rtmp://127.0.0.1:90/live/a",
            "rtmp://127.0.0.1:9/live@127.0.0.2/a",
            "udp://127.0.0.1:9",
        ):
            with pytest.raises(recorder.UsageError, match="allow_stream"):
                far.start("a.mp4", stream=url)
        for ask in (far.start, far.screenshot, far.sources, far.doctor):
            with pytest.raises(recorder.UsageError, match="allow_display"):
                ask(display=screen.name)
        with pytest.raises(recorder.UsageError, match="session"):
            far._call("start", session={"DISPLAY": screen.name})


def test_a_remote_client_cannot_see_under_the_daemons_masks(remote, screen, user, owned):
    user.write_config("mask = '100x100+0+0'")
    owned(Painter(screen.name, (40, 30, 320, 180), title="secret")).draw_card()
    with recorder.Client(**remote) as far:
        picture = np.array(Image.open(far.screenshot(window="secret", cursor=False).output))
        with pytest.raises(recorder.UsageError, match="desktop_mask"):
            far.screenshot(window="secret", desktop_mask=False)
    assert not picture[:70, :60].any() and picture[100:140].any(axis=2).all()


@pytest.mark.own_daemon
def test_a_remote_client_cannot_reach_an_archive_through_its_name(remote, user, client):
    user.write_config("[recordings.kiosk]\noutput = 'archive'\nsegment = 1\nduration = 2")
    client.start(name="kiosk")
    until(lambda: client.status().ended)
    before = {path: path.stat().st_mode for path in Path("archive").glob("*.mp4")}
    with recorder.Client(**remote) as far:
        for verb in (far.start, far.toggle):
            with pytest.raises(recorder.UsageError, match="output folder"):
                verb(name="kiosk", keep_size="10k", file_mode="666")
        assert far.start(name="kiosk").output == str(user.home / "archive")  # as its table says
        with pytest.raises(recorder.UsageError, match="output folder"):
            far.stop("kiosk", discard=True)
    assert len(before) == 2 and {path: path.stat().st_mode for path in before} == before


def test_a_new_option_verb_or_output_is_closed_to_remote_clients(user):
    class NewOutput(Spec):
        pass

    policy = RemotePolicy(DaemonOptions.parse({}))
    spec = replace(resolve_recording(None, Options.parse({})), outputs=(NewOutput(),))
    verbs = Verbs()
    verbs.add()(lambda: None)
    verbs.add({"new": Option(Group.OTHER, Taker.START, int, "N", "")}, remote=True)(flags)
    closed, opened = verbs.values()
    for refused in (
        lambda: policy.admit("opened", opened, {"new": 1}),
        lambda: policy.admit("closed", closed, {}),
        lambda: policy.check_recording(spec, None),
    ):
        with pytest.raises(recorder.UsageError, match="remote client"):
            refused()


def test_downloads_come_back_whole_and_leave_nothing_in_the_daemon(remote, screen, user):
    screen.painter.put(np.random.default_rng(0).integers(0, 256, (230, 640, 3)), 0, 100)
    user.run(*flags(remote), "screenshot", "here/a.png", "--download", "--size=3000x1688")
    assert os.path.getsize("here/a.png") > 1 << 20
    assert np.array(Image.open("here/a.png")).shape == (1688, 3000, 3)
    with recorder.Client(**remote) as client:
        client.start("a.mp4", replay="1m", index=True)
        Stage(screen, user, client).play([1, 2])
        saved = client.save("here/", download=True)
        client.stop()
        made = client.clip("a.mp4", "here/b.mkv", start=0.01, download=True, file_mode="640")
    assert Video(saved.output).numbers == [0, 1, 2] and Video(made.output).last.number == 2
    assert made.output == f"{user.home}/here/b.mkv"
    assert os.stat(made.output).st_mode & 0o777 == 0o640 and os.path.exists("here/b.mkv.jsonl")
    assert sorted(os.listdir("out")) == ["a.mp4", "a.mp4.jsonl"]
    again = [*flags(remote), "clip", "a.mp4", "here/b.mkv", "--download"]
    assert "exists" in user.error(*again)
    user.error(*flags(remote), "clip", "absent.mp4", "here/c.mp4", "--download")
    assert not os.path.exists("here/c.mp4")
    user.run(*again, "--overwrite", "--no-index")
    assert not os.path.exists("here/b.mkv.jsonl")


def test_review_downloads_a_stretch_with_its_gaps(remote, user):
    for number, start in enumerate((1.7e9, 1.7e9 + 7200, 1.7e9 + 9000)):
        write_footage(segment_path("out/kiosk", start), counting([number]), 2, start)
    stretch = "--from=1700000001", "--to=1700007201"
    done = user.run("review", "kiosk", "--download", "--output=here/", *stretch, *flags(remote))
    (video,) = Path("here").glob("*.mp4")
    assert Video(video).numbers == [0, 1] and video.name in Path(done.stdout.strip()).read_text()
    assert "1700007200" in Path(done.stdout.strip()).read_text()
    assert "--download" in user.error("review", "kiosk", *flags(remote), status=2)


@pytest.mark.parametrize("allowed", [True, False])
def test_a_remote_clip_reads_only_what_it_may(screen, user, allowed):
    user.run("record", "secret.mp4", "--duration=0.1")
    user.write_config("[recordings.lobby]\noutput = 'kiosk'\nsegment = 1")
    os.makedirs("out/folder")
    os.symlink(user.home / "secret.mp4", "out/link.mp4")
    os.symlink(user.home / "secret.mp4", "out/folder/link.mp4")
    remote = listen_on_tcp(user, "--output-folder=out", *["--allow-footage=lobby"] * allowed)
    with recorder.Client(**remote) as client:
        until(lambda: len(list(Path("kiosk").glob("*.mp4"))) > 2)
        for source in (user.home / "secret.mp4", "../secret.mp4", "link.mp4", "folder", "../kiosk"):
            with pytest.raises(recorder.UsageError, match=r"only read inside|leads out"):
                client.clip(source, "a.mp4", download=True)
        for source in ("../secret.mp4", "link.mp4", "../kiosk"):
            with pytest.raises(recorder.UsageError, match=r"only read inside|leads out"):
                client.find("re:.", source)
        assert "leads out" in client.find("re:.", "folder").notes[0]
        with pytest.raises(recorder.UsageError, match="send the text itself"):
            client._call("find", query="env:HOME", source="lobby")
        if allowed:
            screen.draw(text("Card reader error", (400, 30)), 100, 300)
            until(lambda: client.find("card reader", "lobby", start="-2s").matches, 60)
            assert client.clip("lobby", "a.mp4", end=1.2, download=True).duration == 1.2
            with pytest.raises(recorder.UsageError, match="only write"):
                client.clip("lobby", user.home / "b.mp4")
        else:
            with pytest.raises(recorder.UsageError, match="allow_footage"):
                client.clip("lobby", "a.mp4", download=True)
            with pytest.raises(recorder.UsageError, match="allow_footage"):
                client.find("re:.", "lobby")


@pytest.mark.own_daemon
def test_a_remote_client_gets_only_the_input_that_is_allowed(screen, user, client, do):
    server, key = make_keys()
    address = f"tcp://127.0.0.1:{free_port(2)}"
    user.write_config(
        f"[daemon]\nallow_input = 'clicks'\nlisten = '{address}'\noutput_folder = '.'"
    )
    user.run("daemon", "--detach", f"--allow={key}")
    with recorder.Client(connect=address, server_key=server, key_file="c") as remote:
        with pytest.raises(recorder.UsageError, match="allow_input"):
            remote.start(input="shortcuts", show_input=True)
        assert remote.start(input="clicks", name="its").input == "clicks"
        client.start("a.mp4", input="keys", replay="1m", name="ours")
        do("mousemove 10 10 click 1 key a ctrl+c")
        remote.save("saved.mp4", download=True)
        client.stop("ours")
        remote.clip("a.mp4", "clip.mp4", download=True)
        with pytest.raises(recorder.UsageError, match="allow_input"):
            remote.clip("a.mp4", "more.mp4", input="keys", download=True)
    for name, keys in ("a.mp4", "a<c>"), ("saved.mp4", ""), ("clip.mp4", ""):
        assert (typed(name), presses(name)) == (keys, [(10, 10)])


@pytest.mark.own_daemon
def test_input_that_is_drawn_reaches_no_client_that_may_not_see_it(remote, client, do):
    pid = client.start("out/a.mp4", input="keys", show_input=True, replay="1m").pid
    client.start("out/clean.mp4", input="keys", name="clean")
    do("key a")
    client.stop("clean")
    with recorder.Client(**remote) as stranger:
        with pytest.raises(recorder.UsageError, match="drawn on its picture"):
            stranger.save("got.mp4", download=True)
        stranger.save("saved.mkv")
        os.kill(pid, signal.SIGKILL)
        assert "typed text is drawn" in recorder.clip("out/a.mp4", "out/clip.gif").notes[0]
        recorder.clip("out/clean.mp4", "out/captioned.webm", captions=True)
        for source in ("a.mp4", "saved.mkv", "clip.gif", "captioned.webm"):
            for name in ("got.mp4", "got.png"):
                with pytest.raises(recorder.UsageError, match="drawn on its picture"):
                    stranger.clip(source, name, download=True)
        stranger.clip("clean.mp4", "fine.mp4", captions=True, download=True)
    assert not list(Path().glob("got*")) and input_rows("fine.mp4") == []


@pytest.mark.parametrize("allowed", [False, True])
def test_the_replay_of_a_login_recording_needs_allow_footage(screen, user, allowed):
    user.write_config("[recordings.lobby]\nreplay = '1m'")
    with recorder.Client(**listen_on_tcp(user, *["--allow-footage=lobby"] * allowed)) as client:
        until(lambda: [one.state for one in client.status().recordings] == ["recording"])
        for download in (True, False):
            refusal = pytest.raises(recorder.UsageError, match="allow_footage")
            with contextlib.nullcontext() if allowed else refusal:
                assert Video(client.save("a.mp4", download=download).output).numbers == [0]


@pytest.fixture
def clip_gate(user):
    return Gate(user, "footage.render.Renderer.render")


def test_a_clip_ends_when_its_client_has_gone(clip_gate, remote, user):
    write_footage("out/a.mp4", counting([1]), 1)
    clip_gate.shut()
    asking = user.spawn("clip", "a.mp4", "b.mp4", *flags(remote))
    until(clip_gate.is_holding)
    *_, job = family(user.json("status")["pid"])
    asking.kill()
    until(lambda: not alive(job))
    clip_gate.open()
    assert os.listdir("out") == ["a.mp4"]
    user.run("clip", "a.mp4", "b.mp4", *flags(remote))


@pytest.mark.own_daemon
def test_a_watching_key_can_only_watch(screen, user, client):
    server, key = make_keys()
    address = f"tcp://127.0.0.1:{free_port(2)}"
    user.run("daemon", "--detach", "--listen", address, f"--allow-watch={key}")
    with recorder.Client(connect=address, server_key=server, key_file="c") as watcher:
        events = watcher.events(timeout=20)
        client.start("a.mp4")
        assert next(events)["event"] == "started" and watcher.check()[0].ok
        for verb in set(VERBS) - {"status", "check", "events"}:
            with pytest.raises(recorder.UsageError, match="may only use status, check and events"):
                watcher._call(verb)
        assert watcher.status().recordings[0].state == "recording"
