import signal
import ssl
import subprocess
from pathlib import Path

import pytest

from gdrwatch.config.document import ConfigError
from gdrwatch.outputs.web import Access
from tests.support.daemon import gdrwatch, running_daemon
from tests.support.waiting import eventually
from tests.web.endpoint import Client, basic, hashed, write_config

REQUIRED = "RequireAndVerifyClientCert"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"key_file": None}, "needs key_file"),
        ({"cert": "x"}, "both cert and cert_file"),
        ({"cert_file": "gone.crt"}, "cert_file: gone.crt: No such file"),
        ({"cert_file": "."}, "Is a directory"),
        ({"cert_file": "/dev/zero"}, "larger than"),
        ({"key_file": "server.crt"}, "holds no private key"),
        ({"key_file": "ca.key"}, "does not belong"),
        ({"client_ca_file": "ca.crt"}, "does nothing without client_auth_type"),
        ({"client_auth_type": REQUIRED}, "needs client_ca_file"),
        ({"client_auth_type": "RequireAnyClientCert"}, REQUIRED),
        ({"client_auth_type": "RequestClientCert"}, REQUIRED),
        ({"client_allowed_sans": ["a"]}, REQUIRED),
        ({"client_auth_type": REQUIRED, "client_ca_file": "ca.crt", "client_allowed_sans": []}, "admit nobody"),
        ({"cert_file": "", "key_file": ""}, "needs cert_file"),
        ({"cert_file": None, "key_file": None, "min_version": "TLS13"}, "needs cert_file"),
        ({"max_version": "TLS11"}, "one of TLS12, TLS13"),
        ({"min_version": "TLS13", "max_version": "TLS12"}, "above max_version"),
        ({"cipher_suites": ["TLS_RSA_WITH_RC4_128_SHA"]}, "is not offered"),
        ({"cipher_suites": ["TLS_AES_128_GCM_SHA256"], "max_version": "TLS12"}, "none that is offered"),
        ({"cipher_suites": ["TLS_RSA_WITH_AES_128_GCM_SHA256"]}, "none that is offered"),
        ({"curve_preferences": ["X25519", "P256"]}, "may name only"),
        ({"certfile": "a"}, "did you mean 'cert_file'"),
    ],
)
def test_tls_that_cannot_be_enforced_is_refused(tmp_path, tls, change, words):
    with pytest.raises(ConfigError, match=words):
        Access(write_config(tmp_path, tls_server_config=tls | change))


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"basic_auth_users": {"a": "hunter2"}}, "needs a bcrypt hash"),
        ({"basic_auth_users": {"a:hunter2": "x"}}, "colon"),
        ({"basic_auth_users": {"a": hashed("x").replace("$04$", "$31$")}}, "cost from 4 to 15"),
        ({"basic_auth_users": {"a": None}}, "has no value"),
        ({"tls_server_config": {"cert_file": "-----BEGIN hunter2", "key": "x"}}, "must be a file's name"),
        ({"http_server_config": {"headers": {"Server": "x"}}}, "unknown key"),
        ({"http_server_config": {"headers": {"X-XSS-Protection": "a\r\nb: c"}}}, "must match"),
        ({"rate_limit": {"interval": "1s"}}, "burst of at least 1"),
    ],
)
def test_other_mistakes_are_refused_without_quoting_a_secret(tmp_path, sections, words):
    with pytest.raises(ConfigError, match=words) as refusal:
        Access(write_config(tmp_path, **sections))
    assert "hunter2" not in str(refusal.value)


def test_a_key_with_a_passphrase_prompts_for_nothing(tmp_path, tls):
    command = ["openssl", "pkey", "-in", "server.key", "-aes128", "-passout", "pass:secret", "-out", "locked.key"]
    subprocess.run(command, cwd=tmp_path, check=True)
    with pytest.raises(ConfigError, match="has a passphrase"):
        Access(write_config(tmp_path, tls_server_config=tls | {"key_file": "locked.key"}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_and_inline_keys(tmp_path, tls, authority, serve, encoding):
    context, cert = authority.client(), tmp_path / "server.crt"
    cert.write_text(f"# für gdrwatch\n{cert.read_text()}", encoding, newline="\r\n")
    inline = {"cert_file": "server.crt", "key": (tmp_path / "server.key").read_text()}
    assert Client(serve(tls_server_config=inline), context).get() == 200
    file = Path(write_config(tmp_path, tls_server_config=inline))
    file.write_text(file.read_text(), encoding, newline="\r\n")
    assert Access(str(file)).policy.tls


def test_the_daemon_does_not_start_on_a_bad_file_and_reports_a_bad_change(tmp_path):
    file = write_config(tmp_path, basic_auth={})
    result = gdrwatch("serve", "--web.config.file", file, "--web.listen-address", "127.0.0.1:0")
    assert (result.returncode, f"{file}:1: unknown key" in result.stderr) == (3, True)

    write_config(tmp_path)
    (tmp_path / "node").mkdir()
    flags = ("--web.config.file", file, "--path.rootfs", tmp_path / "node")
    with running_daemon(tmp_path, *flags) as daemon:
        write_config(tmp_path, basic_auth={})
        eventually(lambda: "the old settings stay" in daemon.log(), what=daemon.log)
        daemon.process.send_signal(signal.SIGHUP)  # for a new report now
        eventually(lambda: daemon.value("gdrwatch_config_last_reload_successful") == 0, what=daemon.log)
        assert "_bcrypt" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()


def test_the_empty_sections_that_templates_write_mean_no_tls(tmp_path):
    file = write_config(tmp_path, tls_server_config={}, http_server_config={}, basic_auth_users={"a": hashed("1")})
    policy = Access(file).policy
    assert (policy.tls, policy.authenticates) == (None, True)


def test_a_hash_may_end_in_a_newline(serve):
    assert Client(serve(basic_auth_users={"a": hashed("1") + "\n"})).get(headers=basic("a", "1")) == 200


@pytest.mark.parametrize(
    ("change", "old_status"),
    [
        ({"curve_preferences": ["CurveP521", "CurveP384", "CurveP256"]}, 200),
        ({"min_version": "TLS10"}, 200),
        ({"cipher_suites": ["TLS_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"]}, 200),
        ({"cipher_suites": ["TLS_AES_128_GCM_SHA256"]}, 0),
    ],
)
def test_a_file_that_permits_more_than_is_offered_gets_a_part_of_it(serve, tls, authority, change, old_status):
    url, old = serve(tls_server_config=tls | change), authority.client()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    old.set_ecdh_curve("prime256v1")
    assert [Client(url, context).get() for context in (authority.client(), old)] == [200, old_status]
