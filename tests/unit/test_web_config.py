import ssl
from base64 import b64encode
from unittest.mock import Mock

import bcrypt
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from mmc_exporter.errors import ExporterError
from mmc_exporter.serve.web_config import Logins, load_web_config

TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
HEADERS = "http_server_config:\n  headers:\n"


def hashed(password):
    return bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)).decode()


def basic(login):
    return "Basic " + b64encode(login.encode()).decode()


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("web"), trustme.CA()
    server = authority.issue_cert("127.0.0.1")
    server.cert_chain_pems[0].write_to_path(folder / "server.crt")
    server.private_key_pem.write_to_path(folder / "server.key")
    authority.private_key_pem.write_to_path(folder / "other.key")
    locked = serialization.load_pem_private_key(server.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"marker")
    )
    (folder / "locked.key").write_bytes(locked)

    def load(text):
        (folder / "web.yml").write_text(text, encoding="utf-8")
        return load_web_config(folder / "web.yml")

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("basic_auth_user: {a: marker}", "line 1: basic_auth_user: unknown key. Did you mean basic_auth_users?"),
        ("basic_auth_users:\n  a: marker", "line 2: basic_auth_users.a: expected a bcrypt hash"),
        ("basic_auth_users:\n  root:", "line 2: basic_auth_users.…: a key here has no value"),
        ("basic_auth_users:\n  a: 'marker", "line 2: this is not valid YAML"),
        ("rate_limit: {interval: 1s}", "rate_limit: this key is not supported"),
        ("http_server_config: {http2: true}", "http2: HTTP/2 is not supported"),
        (HEADERS + "    X-Frame-Option: deny", "Did you mean X-Frame-Options?"),
        (HEADERS + '    X-XSS-Protection: "0\\r\\nmarker: 1"', "X-XSS-Protection: a header's value is one line"),
        ("tls_server_config: {cert_file: server.crt}", "key_file is required"),
        (TLS + "  key: marker", "line 4: tls_server_config.key: this key is not supported"),
        (TLS + "  cipher_suites: [TLS_AES_128_GCM_SHA256]", "cipher_suites: this key is not supported"),
        (TLS + "  curve_preferences: [X25519]", "curve_preferences: this key is not supported"),
        (TLS + "  min_version: TLS10", "min_version: expected a value that is 'TLS12' or 'TLS13'"),
        (TLS + "  min_version: TLS13\n  max_version: TLS12", "min_version is above max_version"),
        (TLS + "  client_auth_type: RequireAnyClientCert", "client_auth_type: expected"),
        (TLS + "  client_auth_type: RequireAndVerifyClientCert", "need each other"),
        (TLS + "  client_ca_file: server.crt", "need each other"),
        (TLS + "  client_allowed_sans: [a]", "client_allowed_sans needs client_auth_type"),
        (TLS + "  client_auth_type: VerifyClientCertIfGiven\n  client_ca_file: other.key", "PEM certificates"),
        (TLS.replace("server.key", "marker.key"), "line 3: tls_server_config.key_file: No such file"),
        (TLS.replace("server.key", "other.key"), "a certificate and its own key"),
        (TLS.replace("server.key", "locked.key"), "no passphrase"),
    ],
)
def test_a_mistake_or_a_key_that_cannot_be_honoured_is_named_and_no_value_is_shown(load, text, message):
    with pytest.raises(ExporterError) as failure:
        load(text)
    assert message in str(failure.value)
    assert "marker" not in str(failure.value)


def test_a_missing_file_names_its_flag(tmp_path):
    with pytest.raises(ExporterError, match=r"web\.yml: No such file.*--web\.config\.file"):
        load_web_config(tmp_path / "web.yml")


def test_tls_starts_at_version_1_2_and_follows_the_file(load):
    assert load(TLS).tls.minimum_version == ssl.TLSVersion.TLSv1_2
    tls = load(
        TLS + "  max_version: TLS12\n  prefer_server_cipher_suites: false\n"
        "  client_auth_type: VerifyClientCertIfGiven\n  client_ca_file: server.crt"
    ).tls
    assert (tls.maximum_version, tls.verify_mode) == (ssl.TLSVersion.TLSv1_2, ssl.CERT_OPTIONAL)
    assert not tls.options & ssl.OP_CIPHER_SERVER_PREFERENCE


@pytest.mark.parametrize("prefix", ["$2a$", "$2b$", "$2y$"])
def test_hashes_from_any_bcrypt_tool_work_in_a_file_saved_on_windows(load, prefix):
    logins = load(f"\ufeffbasic_auth_users:\r\n  a: {prefix}{hashed('secret')[4:]}\r\n").logins
    assert logins.admit(basic("a:secret"))
    assert not logins.admit(basic("a:Secret"))
    assert not logins.admit(basic("a:secret").replace("Basic", "Bearer"))


def test_a_password_counts_to_its_72nd_byte_as_when_htpasswd_hashed_it():
    assert Logins({"a": hashed("x" * 72)}).admit(basic("a:" + "x" * 100))


def test_a_good_login_costs_one_hash_and_every_bad_one_costs_one_whether_the_user_exists_or_not(monkeypatch):
    stored = hashed("secret")
    logins = Logins({"a": stored})
    monkeypatch.setattr(bcrypt, "checkpw", check := Mock(wraps=bcrypt.checkpw))
    assert all(logins.admit(basic("a:secret")) for _ in range(3))
    assert check.call_count == 1
    assert not any(logins.admit(basic(login)) for login in ("a:wrong", "b:secret") * 2)
    assert [call.args[1] for call in check.call_args_list] == [stored.encode()] * 5
