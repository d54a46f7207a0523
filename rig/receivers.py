"""Real receivers of live streams, on loopback."""

import socket
import subprocess
from pathlib import Path

import psutil

from rig.servers import Servers


def free_port(count=1):
    """The first of `count` in a row."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first:
            port = first.getsockname()[1]
        taken = {one.laddr.port for one in psutil.net_connections()}
        if taken.isdisjoint(range(port, port + count)) and port + count < 65535:
            return port


def is_open(port):
    return any(one.laddr.port == port and not one.raddr for one in psutil.net_connections())


class Nginx:
    """Takes RTMP, and keeps what each connection sent."""

    def __init__(self):
        self.servers, self.port = Servers(), free_port()
        self.url = f"rtmp://127.0.0.1:{self.port}/live"
        folder = self.servers.folder
        (folder / "nginx.conf").write_text(
            "load_module /usr/lib/nginx/modules/ngx_rtmp_module.so; daemon off; master_process off;"
            f"pid {folder}/pid; events {{}} rtmp {{ server {{ listen 127.0.0.1:{self.port};"
            f"application live {{ live on; record all; record_unique on; record_path {folder};"
            "} application closed { live on; deny publish all; } } }"
        )

    def start(self):
        self.process = self.servers.start(
            *("/usr/sbin/nginx", "-e", "stderr", "-c", self.servers.folder / "nginx.conf"),
            ready=lambda: is_open(self.port),
        )
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def received(self):
        return sorted(Path(self.servers.folder).glob("*.flv"))

    def close(self):
        self.servers.close()


class TlsFront:
    """Takes TLS with a certificate of its own for that name, and passes it on to a local port."""

    def __init__(self, name, backend):
        self.servers, self.port = Servers(), free_port()
        self.certificate, key = self.servers.folder / "cert.pem", self.servers.folder / "key.pem"
        make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
        names = ["-addext", f"subjectAltName={'IP' if name[0].isdigit() else 'DNS'}:{name}"]
        files = ["-keyout", key, "-out", self.certificate]
        subprocess.run([*make, *names, *files], check=True, capture_output=True)
        listen = f"openssl-listen:{self.port},bind=127.0.0.1,fork,verify=0"
        self.servers.start(
            *("socat", f"{listen},cert={self.certificate},key={key}", f"tcp:127.0.0.1:{backend}"),
            ready=lambda: is_open(self.port),
        )

    def close(self):
        self.servers.close()
