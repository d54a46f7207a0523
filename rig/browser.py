"""A real headless Chromium and Firefox, and a web server on loopback."""

import json
import os
import shutil
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar

from selenium import webdriver

from rig.servers import Servers
from rig.user import kill_all


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        flags = ["--headless", "--allow-file-access-from-files", "--disable-background-networking"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        for flag in flags:
            options.add_argument(flag)
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))

    def close(self):
        self.quit()


class _Marionette:
    """Carries Selenium's commands over Firefox's own protocol, since Debian has no geckodriver."""

    _NAMES: ClassVar = {
        "get": "Navigate",
        "w3cExecuteScript": "ExecuteScript",
        "w3cExecuteScriptAsync": "ExecuteAsyncScript",
        "clickElement": "ElementClick",
        "sendKeysToElement": "ElementSendKeys",
        "clearElement": "ElementClear",
        "elementScreenshot": "TakeScreenshot",
        "actions": "PerformActions",
        "quit": "DeleteSession",
    }

    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._file = self._socket.makefile("rwb")
        self._receive()

    def _receive(self):
        length = b"".join(iter(lambda: self._file.read(1) or b":", b":"))
        return json.loads(self._file.read(int(length)))

    def execute(self, command, params):
        name = self._NAMES.get(command, command[0].upper() + command[1:])
        text = json.dumps([0, 1, f"WebDriver:{name}", {} if name == "NewSession" else params])
        self._file.write(f"{len(text)}:{text}".encode())
        self._file.flush()
        *_, error, result = self._receive()
        assert not error, error
        return result if isinstance(result, dict) and "value" in result else {"value": result}

    def close(self):
        self._file.close()
        self._socket.close()


class Firefox(webdriver.Remote):
    def __init__(self):
        self._servers = servers = Servers()
        settings = {"marionette.port": 0, "media.autoplay.default": 0}
        lines = (f'user_pref("{name}", {value});' for name, value in settings.items())
        (servers.folder / "user.js").write_text("\n".join(lines))
        port = servers.folder / "MarionetteActivePort"
        command = "firefox-esr", "--headless", "--marionette", "--profile", servers.folder
        servers.start(*command, ready=lambda: port.exists() and port.read_text())
        super().__init__(_Marionette(int(port.read_text())), options=webdriver.FirefoxOptions())

    def close(self):
        self.command_executor.close()
        kill_all(self._servers.pids[0])
        self._servers.close()


class _Files(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *_):
        pass


class Site:
    def __init__(self, folder):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder))
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
