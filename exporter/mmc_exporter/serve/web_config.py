"""`--web.config.file`: TLS, basic auth and headers, in the format of the Prometheus exporter-toolkit."""

import base64
import hmac
import re
import secrets
import ssl
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import bcrypt
from pydantic import AfterValidator, Field, field_validator, model_validator

from mmc_exporter.config.section import AbsolutePath, Section
from mmc_exporter.config.yaml_file import YamlFile

_TLS = "tls_server_config"
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_CLIENT_AUTH = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
_BCRYPT_HASH = re.compile(r"\$2[aby]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")
_BCRYPT_MAX_BYTES = 72


class Logins:
    """Checks basic auth. bcrypt is slow on purpose, so each user's good password is remembered, as a keyed digest."""

    def __init__(self, hashes: Mapping[str, str]) -> None:
        self._hashes = {user.encode(): hashed.encode() for user, hashed in hashes.items()}
        self._key = secrets.token_bytes(32)
        self._verified_digests: dict[bytes, bytes] = {}
        self._one_at_a_time = threading.Lock()  # a flood of wrong passwords gets one core at most

    def admit(self, authorization: str) -> bool:
        """Whether a request with this Authorization header may pass. With no users, all may."""
        if not self._hashes:
            return True
        scheme, _, encoded = authorization.partition(" ")
        try:
            login = base64.b64decode(encoded.strip(), validate=True)
        except ValueError:
            return False
        user, colon, password = login.partition(b":")
        if scheme.lower() != "basic" or not colon:
            return False
        digest = hmac.digest(self._key, login, "sha256")
        if hmac.compare_digest(self._verified_digests.get(user, b""), digest):
            return True
        # An unknown user is checked against some real user's hash, so that the time taken gives no name away.
        hashes = list(self._hashes.values())
        decoy = hashes[int.from_bytes(hmac.digest(self._key, user, "sha256")) % len(hashes)]
        with self._one_at_a_time:
            matches = bcrypt.checkpw(password[:_BCRYPT_MAX_BYTES], self._hashes.get(user, decoy))
        if not matches or user not in self._hashes:
            return False
        self._verified_digests[user] = digest
        return True


@dataclass(frozen=True)
class WebConfig:
    """The web configuration file's settings, ready to use. The default is plain HTTP, open to all."""

    tls: ssl.SSLContext | None = None
    client_names: frozenset[str] = frozenset()  # if any, a client's certificate must hold one of them
    logins: Logins = field(default_factory=lambda: Logins({}))
    headers: Mapping[str, str] = field(default_factory=dict)

    def admits_certificate(self, certificate: Mapping[str, Any]) -> bool:
        """Whether a client may pass with this verified certificate, as `SSLSocket.getpeercert` gives it."""
        entries = certificate.get("subjectAltName", ())
        # OpenSSL writes an IPv6 address in full, and the toolkit in its short form.
        names = {str(ip_address(name)) if kind == "IP Address" else name for kind, name in entries}
        return not self.client_names or bool(names & self.client_names)


def load_web_config(path: Path) -> WebConfig:
    """Reads the file and the certificates that it names."""
    document = YamlFile(path, "--web.config.file")
    settings = document.load(_WebSettings)
    tls = settings.tls_server_config
    return WebConfig(
        tls=_tls_context(tls, document) if tls else None,
        client_names=frozenset(tls.client_allowed_sans if tls else ()),
        logins=Logins(settings.basic_auth_users),
        headers={k: v for k, v in settings.http_server_config.headers.model_dump(by_alias=True).items() if v},
    )


def _bcrypt_hash(text: str) -> str:
    if not _BCRYPT_HASH.fullmatch(text):
        raise ValueError("expected a bcrypt hash of the password. Make one with `htpasswd -nBC 10 NAME`")
    return text


def _header_value(text: str) -> str:
    if not re.fullmatch(r"[ -~]*", text.strip()):
        raise ValueError("a header's value is one line of ASCII text")
    return text.strip()


_HeaderValue = Annotated[str, AfterValidator(_header_value)]


class _Tls(Section):
    place = _TLS
    # The toolkit has these, and Python's TLS server has no equal for them.
    unsupported: ClassVar[Mapping[str, str]] = {
        "cert": "Put the certificate in a file, and name it in cert_file",
        "key": "Put the key in a file, and name it in key_file",
        "client_ca": "Put the certificate in a file, and name it in client_ca_file",
        "cipher_suites": "Remove it. To allow only the newest suites, set min_version to TLS13",
        "curve_preferences": "Remove it, or end TLS at a reverse proxy",
    }

    cert_file: AbsolutePath
    key_file: AbsolutePath
    client_auth_type: Literal["NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"] = "NoClientCert"
    client_ca_file: AbsolutePath | None = None
    client_allowed_sans: list[str] = Field([])
    min_version: Literal["TLS12", "TLS13"] = "TLS12"
    max_version: Literal["TLS12", "TLS13"] = "TLS13"
    prefer_server_cipher_suites: bool = True

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if (self.client_auth_type == "NoClientCert") != (self.client_ca_file is None):
            raise ValueError("client_ca_file and a client_auth_type that verifies certificates need each other")
        if self.client_allowed_sans and self.client_auth_type != "RequireAndVerifyClientCert":
            raise ValueError("client_allowed_sans needs client_auth_type RequireAndVerifyClientCert")
        if _VERSIONS[self.min_version] > _VERSIONS[self.max_version]:
            raise ValueError("min_version is above max_version")
        return self


class _Headers(Section):
    place = "headers"

    content_security_policy: _HeaderValue = Field("", alias="Content-Security-Policy")
    strict_transport_security: _HeaderValue = Field("", alias="Strict-Transport-Security")
    xss_protection: _HeaderValue = Field("", alias="X-XSS-Protection")
    content_type_options: Literal["", "nosniff"] = Field("", alias="X-Content-Type-Options")
    frame_options: Literal["", "deny", "sameorigin"] = Field("", alias="X-Frame-Options")


class _Http(Section):
    place = "http_server_config"

    http2: bool = False
    headers: _Headers = _Headers.model_construct()

    @field_validator("http2")
    @classmethod
    def _is_off(cls, http2: bool) -> bool:
        if http2:
            raise ValueError("HTTP/2 is not supported. Remove this key, or set it to false")
        return http2


class _WebSettings(Section):
    place = "the top level"
    unsupported: ClassVar[Mapping[str, str]] = {"rate_limit": "Remove it, or limit the rate at a reverse proxy"}

    tls_server_config: _Tls | None = None
    http_server_config: _Http = _Http()
    basic_auth_users: dict[str, Annotated[str, AfterValidator(_bcrypt_hash)]] = Field({})


def _tls_context(tls: _Tls, document: YamlFile) -> ssl.SSLContext:
    for key in ("cert_file", "key_file", "client_ca_file"):
        try:
            if path := getattr(tls, key):
                path.open("rb").close()
        except OSError as error:
            raise document.mistake((_TLS, key), f"{error.strerror}. Name a file that the exporter may read") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.maximum_version = _VERSIONS[tls.min_version], _VERSIONS[tls.max_version]
    context.verify_mode = _CLIENT_AUTH[tls.client_auth_type]
    if not tls.prefer_server_cipher_suites:
        context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
    try:
        # Given no password, OpenSSL would wait for an encrypted key's on the terminal.
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError:
        problem = "cert_file and key_file must be a certificate and its own key, both PEM, with no passphrase"
        raise document.mistake((_TLS,), problem) from None
    try:
        if tls.client_ca_file:
            context.load_verify_locations(tls.client_ca_file)
    except OSError:
        raise document.mistake((_TLS, "client_ca_file"), "expected a file of PEM certificates") from None
    return context
