"""Who may ask, by --web.config.file, kept up to date as that file and its certificates change."""

import contextlib
import itertools
import logging
import os
import threading
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from gdrwatch.config.document import ConfigError
from gdrwatch.config.reader import read_sections
from gdrwatch.config.web import ClientAuth, WebConfig
from gdrwatch.outputs.web.tls import Tls, canonical_name, load_tls, tls_files
from gdrwatch.system.bucket import Bucket
from gdrwatch.system.stamp import Stamp, file_stamp

log = logging.getLogger(__name__)

_CHECK_EVERY = 1.0
_RETRY_AFTER = 30  # checks

_Stamps = dict[str, Stamp | None]


class Policy(Struct, frozen=True, kw_only=True):
    tls: Tls | None = None
    needs_certificate: bool = False
    allowed_names: frozenset[str] = frozenset()
    users: dict[str, str] = {}
    headers: dict[str, str] = {}
    bucket: Bucket | None = None

    @property
    def authenticates(self) -> bool:
        return self.needs_certificate or bool(self.users)


class Access:
    def __init__(self, path: str | None = None) -> None:
        """Raises ConfigError."""
        self._path = path
        self._stamps: _Stamps = {}
        self.policy = Policy() if path is None else self._load(path)
        self._complaint = ""
        if self.policy.users and not self.policy.tls:
            log.warning("%s sets passwords but no TLS, so they cross the network in the clear", path)
        elif path is not None and not self.policy.tls:
            log.warning("%s sets neither TLS nor passwords, so the endpoint is open", path)

    @property
    def refused(self) -> bool:
        """Whether the files have changed, and the policy is still the one from before."""
        return bool(self._complaint)

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """The files are read in a thread, since they may be on a mount that hangs."""
        stop = threading.Event()
        if self._path is not None:
            threading.Thread(target=self._follow, args=(self._path, stop), name="web-config", daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _follow(self, path: str, stop: threading.Event) -> None:
        before, checks = self._stamps, itertools.count(1)
        while not stop.wait(_CHECK_EVERY):
            stamps = {file: _stamp(file) for file in self._stamps}
            # A read can fail with nothing wrong in the file, which then never changes again.
            retry = self.refused and next(checks) % _RETRY_AFTER == 0
            # Only once they have stopped changing: a certificate and its key are not written at once.
            if stamps == before and (retry or stamps != self._stamps):
                self._reload(path)
            before = stamps

    def _reload(self, path: str) -> None:
        try:
            policy = self._load(path)
            if lost := _protection_lost(self.policy, policy):
                raise ConfigError(f"{path} no longer asks for {lost}; if that is meant, restart the daemon")
        except Exception as error:  # if this thread ended, the certificate would expire unnoticed
            # Another error's words may quote a secret.
            complaint = str(error) if isinstance(error, ConfigError) else f"{path}: {type(error).__name__}"
            if complaint != self._complaint:
                log.error("the web configuration was not reloaded, and the old settings stay: %s", complaint)
            self._complaint = complaint
            return
        self.policy, self._complaint = policy, ""
        log.info("the web configuration was reloaded")

    def _load(self, path: str) -> Policy:
        # Stamped before they are read, so that no change goes unseen.
        self._stamps = {path: _stamp(path)}
        config = read_sections(path, WebConfig)
        tls = config.tls
        self._stamps |= {file: _stamp(file) for file in tls_files(tls, os.path.dirname(path))} if tls else {}
        headers = msgspec.to_builtins(config.http_server_config.headers)
        return Policy(
            tls=load_tls(tls, path) if tls else None,
            needs_certificate=tls is not None and tls.client_auth_type is ClientAuth.REQUIRED,
            allowed_names=frozenset(map(canonical_name, (tls and tls.client_allowed_sans) or ())),
            users={user: hashed.strip() for user, hashed in config.basic_auth_users.items()},
            headers={name: value.strip() for name, value in headers.items() if value},
            bucket=Bucket(config.rate_limit.interval, config.rate_limit.burst) if config.rate_limit.interval else None,
        )


def _stamp(path: str) -> Stamp | None:
    try:
        return file_stamp(os.stat(path))
    except OSError:
        return None


def _protection_lost(old: Policy, new: Policy) -> str:
    """A file that was cut short is valid, and must not open the door."""
    protections = {
        "TLS": (old.tls, new.tls),
        "client certificates": (old.needs_certificate, new.needs_certificate),
        "client_allowed_sans": (old.allowed_names, new.allowed_names),
        "passwords": (old.users, new.users),
    }
    return " or ".join(name for name, (had, has) in protections.items() if had and not has)
