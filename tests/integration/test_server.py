import gzip
import json
import logging
import socket
import ssl
import subprocess
from base64 import b64encode
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import bcrypt
import pytest
import trustme
import yaml

from mmc_exporter.errors import ExporterError
from mmc_exporter.serve import server as server_module
from mmc_exporter.serve.server import HttpResponse, parse_address, start_server
from tests.services import free_port, wait_for

METRICS = b"mmc_plus 12.5\n"
TLS = {"cert_file": "server.pem", "key_file": "server.pem"}
MUTUAL_TLS = {**TLS, "client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": "ca.pem"}


def answer(request):
    if request.path == "/fail":
        raise KeyError("patient-marker")
    if request.path == "/metrics":
        return HttpResponse(200, "text/plain; version=0.0.4", METRICS)
    seen = [request.path, request.query, request.headers.get("aCCept"), request.headers.get("Authorization")]
    return HttpResponse(404, "application/json", json.dumps(seen).encode())


def users(**passwords):
    return {user: bcrypt.hashpw(word.encode(), bcrypt.gensalt(4)).decode() for user, word in passwords.items()}


def login(user, password):
    return {"Authorization": "Basic " + b64encode(f"{user}:{password}".encode()).decode()}


def new_authority(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    return authority


def trusting(authority, certificate=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    if certificate:
        certificate.configure_cert(context)
    return context


def fetch(server, path="/metrics", headers=None, method="GET", context=None):
    address = urlsplit(server.url).netloc
    client = HTTPSConnection(address, timeout=5, context=context) if context else HTTPConnection(address, timeout=5)
    try:
        client.request(method, path, headers=headers or {})
        with client.getresponse() as response:
            response.body = response.read()
        return response
    finally:
        client.close()


def connect(server):
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=5)


def raw(server, request):
    with connect(server) as client, client.makefile("rb") as reply:
        client.sendall(request)
        return reply.read()


@pytest.fixture
def authority(tmp_path):
    return new_authority(tmp_path)


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(address="127.0.0.1:0", **settings):
        (tmp_path / "web.yml").write_text(yaml.safe_dump(settings))
        servers.append(start_server(address, answer, tmp_path / "web.yml" if settings else None))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


def test_the_handler_sees_the_decoded_request_without_its_login(serve):
    response = fetch(serve(), "/a%20b?room=%E6%80%A5+1&day=", {"Accept": "text/html", **login("a", "b")})
    assert (response.status, response.getheader("Content-Type")) == (404, "application/json")
    assert json.loads(response.body) == ["/a b", {"room": "急 1", "day": ""}, "text/html", None]


def test_head_has_no_body_and_other_methods_and_garbage_are_refused(serve):
    server = serve()
    head = raw(server, b"HEAD /metrics HTTP/1.1\r\n\r\n")
    assert b"Content-Length: 14\r\n" in head and head.endswith(b"\r\n\r\n")
    refusal = fetch(server, method="DELETE")
    assert (refusal.status, refusal.getheader("Allow")) == (405, "GET, HEAD")
    garbled = raw(server, b"<marker> one two three\r\n")
    assert garbled.startswith(b"HTTP/1.0 400") and b"marker" not in garbled


@pytest.mark.parametrize(
    ("accepted", "compressed"),
    [("gzip", True), ("br, GZIP;q=0.05", True), ("gzip; q=1.0", True), ("gzip;q=0.0", False), ("identity", False)],
)
def test_the_body_is_compressed_only_for_a_client_that_accepts_gzip(serve, accepted, compressed):
    response = fetch(serve(), headers={"Accept-Encoding": accepted})
    assert response.getheader("Content-Encoding") == ("gzip" if compressed else None)
    assert (gzip.decompress(response.body) if compressed else response.body) == METRICS


def test_protective_headers_are_on_every_response_and_the_web_config_can_change_them(serve):
    for response in (fetch(serve()), fetch(serve(), method="DELETE")):
        assert response.getheader("X-Content-Type-Options") == "nosniff"
        assert response.getheader("X-Frame-Options") == "deny"
        assert response.getheader("Content-Security-Policy").startswith("default-src 'none'; ")
    headers = {"X-Frame-Options": "sameorigin", "Strict-Transport-Security": "max-age=60"}
    response = fetch(serve(http_server_config={"http2": False, "headers": headers}))
    assert {name: response.getheader(name) for name in headers} == headers


def test_a_failure_is_a_plain_500_and_the_log_holds_nothing_that_was_sent_or_raised(serve, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    server = serve(basic_auth_users=users(marker="marker"))
    response = fetch(server, "/fail?id=marker", login("marker", "marker"))
    assert (response.status, response.body) == (500, b"Internal Server Error\n")
    assert fetch(server, "/marker", login("marker", "other marker")).status == 401
    assert "KeyError" in caplog.text
    assert "marker" not in caplog.text + "".join(capfd.readouterr())


def test_an_address_may_leave_out_the_host_or_name_an_ipv6_one():
    addresses = (":10049", "localhost:0", "[::1]:80")
    assert [parse_address(address) for address in addresses] == [("", 10049), ("localhost", 0), ("::1", 80)]


def test_it_serves_on_the_ipv6_loopback(serve):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    assert fetch(serve("[::1]:0")).body == METRICS


@pytest.mark.parametrize("address", ["", "10049", "127.0.0.1", "127.0.0.1:65536", "::1:80", "http://127.0.0.1:80"])
def test_a_malformed_address_is_one_message(serve, address):
    with pytest.raises(ExporterError, match="is not an address"):
        serve(address)


def test_a_port_in_use_is_one_message_and_is_free_once_closed(serve):
    first = serve()
    fetch(first)
    with pytest.raises(ExporterError, match=r"Cannot listen on 127.0.0.1:\d+: Address already in use\. "):
        serve(urlsplit(first.url).netloc)
    first.close()
    assert fetch(serve(urlsplit(first.url).netloc)).body == METRICS


@pytest.mark.parametrize("tls", [False, True])
def test_stalled_clients_hold_up_neither_a_scrape_nor_closing_and_are_dropped(serve, authority, monkeypatch, tls):
    server = serve(tls_server_config=TLS) if tls else serve()
    with connect(server), connect(server) as halfway:
        halfway.sendall(b"\x16\x03" if tls else b"GET /metr")
        assert fetch(server, context=trusting(authority) if tls else None).body == METRICS
        monkeypatch.setattr(server_module, "TIMEOUT_SECONDS", 0.1)
        assert raw(server, b"") == b""
        server.close()


def test_basic_auth_admits_only_a_user_with_their_own_password(serve):
    server = serve(basic_auth_users=users(prometheus="pä:ss", grafana="other"))
    assert fetch(server, headers=login("prometheus", "pä:ss")).body == METRICS
    for headers in ({}, login("prometheus", "other"), login("nobody", "pä:ss"), {"Authorization": "Basic é!"}):
        response = fetch(server, headers=headers)
        assert (response.status, response.body) == (401, b"Unauthorized\n")
        assert response.getheader("WWW-Authenticate").startswith("Basic ")


def test_tls_refuses_plain_http_and_versions_under_the_minimum(serve, authority):
    server = serve(tls_server_config={**TLS, "min_version": "TLS13"})
    assert server.url.startswith("https://127.0.0.1:")
    assert fetch(server, context=trusting(authority)).body == METRICS
    old_client = trusting(authority)
    old_client.maximum_version = ssl.TLSVersion.TLSv1_2
    for context in (None, old_client):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            fetch(server, context=context)


def test_mutual_tls_admits_only_an_allowed_name_from_the_right_authority(serve, authority):
    server = serve(tls_server_config={**MUTUAL_TLS, "client_allowed_sans": ["prometheus.example", "2001:db8::a"]})
    for name in ("prometheus.example", "2001:db8::a"):
        assert fetch(server, context=trusting(authority, authority.issue_cert(name))).body == METRICS
    for certificate in (None, authority.issue_cert("other.example"), trustme.CA().issue_cert("prometheus.example")):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            fetch(server, context=trusting(authority, certificate))


def test_a_reload_takes_new_certificates_and_passwords_and_a_bad_file_changes_nothing(serve, authority, tmp_path):
    server = serve(tls_server_config=TLS, basic_auth_users=users(a="old"))
    new = yaml.safe_dump({"tls_server_config": TLS, "basic_auth_users": users(a="new")})
    renewed = new_authority(tmp_path)
    for text, cause in [(new.replace("server.pem", "ca.pem"), "its own key"), ("", "cannot turn TLS on or off")]:
        (tmp_path / "web.yml").write_text(text)
        with pytest.raises(ExporterError, match=cause):
            server.reload()
        assert fetch(server, headers=login("a", "old"), context=trusting(authority)).status == 200
    (tmp_path / "web.yml").write_text(new)
    server.reload()
    statuses = [fetch(server, headers=login("a", word), context=trusting(renewed)).status for word in ("old", "new")]
    assert statuses == [401, 200]


def test_prometheus_scrapes_through_mutual_tls_and_basic_auth(serve, authority, tmp_path):
    server = serve(tls_server_config=MUTUAL_TLS, basic_auth_users=users(prometheus="secret"))
    subprocess.run(["promtool", "check", "web-config", tmp_path / "web.yml"], check=True)
    authority.issue_cert("prometheus.example").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    jobs = [
        {
            "job_name": password,
            "scheme": "https",
            "tls_config": {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.pem"},
            "basic_auth": {"username": "prometheus", "password": password},
            "static_configs": [{"targets": [urlsplit(server.url).netloc]}],
        }
        for password in ("secret", "wrong")
    ]
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        with build_opener(ProxyHandler({})).open(f"http://{address}/api/v1/query?query={expression}") as reply:
            return {series["metric"]["job"]: series["value"][1] for series in json.load(reply)["data"]["result"]}

    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=tmp_path) as prometheus:
        try:
            wait_for(lambda: query("up") == {"secret": "1", "wrong": "0"}, seconds=60)
            assert query("mmc_plus") == {"secret": "12.5"}
        finally:
            prometheus.kill()
