"""Certificates, web configurations, and clients good and bad. All of it is on loopback."""

import base64
import contextlib
import http.client
import socket
import ssl
import subprocess
import threading

import bcrypt
import yaml

from tests.support.components import program


class Authority:
    def __init__(self, folder, name="ca"):
        self.folder = folder
        self.cert, self._key = self._make(name)

    def issue(self, name, names="IP:127.0.0.1"):
        """A certificate and its key."""
        extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
        return self._make(name, "-CA", self.cert, "-CAkey", self._key, *extensions)

    def _make(self, name, *more):
        cert, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        command = [program("openssl", "openssl"), "req", "-x509", "-newkey", "ec", "-nodes", "-subj", f"/CN={name}"]
        command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-out", cert, "-keyout", key]
        subprocess.run([*command, *(more or ["-addext", "keyUsage=keyCertSign"])], check=True, capture_output=True)
        return cert, key

    def client(self, *identity):
        context = ssl.create_default_context(cafile=self.cert)
        if identity:
            context.load_cert_chain(*identity)
        return context


def write_config(folder, **sections):
    scratch = folder / "web.new"
    scratch.write_text(yaml.safe_dump(sections))
    return str(scratch.replace(folder / "web.yml"))


def hashed(password, cost=4):
    """As htpasswd spells it."""
    return bcrypt.hashpw(password.encode()[:72], bcrypt.gensalt(cost)).decode().replace("$2b$", "$2y$")


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


class Client:
    """Keeps its connection, as Prometheus does."""

    def __init__(self, url, context=None, source="127.0.0.1"):
        options = {"timeout": 20, "source_address": (source, 0)} | ({"context": context} if context else {})
        self.http = (http.client.HTTPSConnection if context else http.client.HTTPConnection)(*address(url), **options)

    def get(self, route="/metrics", headers=None, method="GET", body=None):
        """The status, which is 0 if the connection failed."""
        try:
            self.http.request(method, route, body, headers or {})
            response = self.http.getresponse()
            self.headers, self.body = response.headers, response.read().decode()
        except (OSError, http.client.HTTPException):
            self.http.close()
            return 0
        return response.status


def address(url):
    return "127.0.0.1", int(url.rpartition(":")[2])


def closed(connection):
    connection.setblocking(False)
    try:
        while connection.recv(65536):
            pass
    except (BlockingIOError, ssl.SSLWantReadError):
        return False
    except OSError:
        pass
    return True


@contextlib.contextmanager
def crowd(url, number, context=None):
    """Clients that never finish a request: a third silent, and the rest sending a byte at a time.

    With TLS, half of those trickle their greeting, and the others shake hands and trickle their request.
    """
    request, greeting = b"GET /metrics HTTP/1.1\r\nHost: " + b"x" * 4000, b"\x16\x03\x01\x20\x00" + bytes(4000)
    connections, texts, stop = [], {}, threading.Event()

    def trickle():
        at = 0
        while not stop.is_set():
            for connection, text in texts.items():
                with contextlib.suppress(OSError):
                    connection.send(text[at : at + 1])
            at += 1
            stop.wait(0.2)

    thread = threading.Thread(target=trickle)
    try:
        for index in range(number):
            connection = socket.create_connection(address(url), timeout=20)
            if context and index % 3 == 2:
                connection = context.wrap_socket(connection, server_hostname="127.0.0.1")
            connections.append(connection)
            if index % 3:
                texts[connection] = greeting if context and index % 3 == 1 else request
        thread.start()
        yield connections
    finally:
        stop.set()
        if thread.is_alive():
            thread.join()
        for connection in connections:
            connection.close()
