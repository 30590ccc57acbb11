"""`labeller: endpoint`, against a local stand-in. test_llama.py has a real server."""

import json
import logging
import socket
import ssl
import threading
import time

import pytest
import trustme
from pydantic import ValidationError

from mmc_exporter.config.reports import ReportsConfig
from mmc_exporter.domain.outputs import Output
from mmc_exporter.inputs.http_client import proxy_for
from mmc_exporter.inputs.reports import endpoint
from mmc_exporter.inputs.reports.labeller import labeller_for
from tests.chat_server import DROP, HANG, chat_server, completion

OUTPUTS = [
    Output(finding="ich"),
    Output(finding="density", kind="class", values=("A", "B", "C", "D"), ordered=True),
    Output(finding="bone_age", kind="number", unit="months", range=(0, 240)),
]
NORMAL = {"ich": "absent", "density": None, "bone_age": None}
FAULTS = {
    "HTTP 400": 400,
    "Check reports.api_key": 401,
    "HTTP 404": 404,
    "HTTP 429": 429,
    "HTTP 500": 500,
    "redirects are not followed": 307,
    "ReadTimeoutError": HANG,
    "ProtocolError": DROP,
    "no chat completion": b"<html>MARKER</html>",
    "Check that it is OpenAI-compatible": b'{"choices": [], "error": "MARKER"}',
    "cut its answer short": completion(NORMAL, "length"),
    "no JSON object": 'MARKER says {"ich": "absent", "density": null, "bone_age": null}',
    "supports a JSON schema": completion(None),
    "left a finding out": {"density": None, "bone_age": None},
    "cannot have": NORMAL | {"ich": "MARKER"},
}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(endpoint, "RETRY", endpoint.RETRY.new(backoff_factor=0))
    with chat_server(lambda report: NORMAL) as server:
        yield server


def labeller(url, outputs=OUTPUTS, **settings):
    usual = {"labeller": "endpoint", "url": url, "model": "qwen", "api_key": "MARKER-key\n"}
    return labeller_for(ReportsConfig(**usual | settings), outputs)


def test_each_report_gets_its_own_labels_of_every_kind_and_is_sent_once(server):
    server.answer = {
        "Bleed.": NORMAL | {"ich": "present"},
        "Mamas densas.": NORMAL | {"density": "C"},
        "Ten and a half.": NORMAL | {"bone_age": 126},
        "Out of range.": NORMAL | {"bone_age": 999},
        "Fenced.": f"<think>{{Hm}}</think>\n```json\n{json.dumps(NORMAL)}\n```",
        "To follow.": NORMAL | {"ich": "unanswerable"},
    }.get
    texts = ["Bleed.", "Mamas densas.", "Ten and a half.", "Out of range.", "Fenced.", "To follow.", " \n", "Bleed."]
    reader = labeller(server.url)
    assert reader.label(texts) == [
        {"ich": 1},
        {"ich": 0, "density": 2},
        {"ich": 0, "bone_age": 126},
        {"ich": 0},
        {"ich": 0},
        {},
        {},
        {"ich": 1},
    ]
    assert sorted(server.reports) == sorted(texts[:6]) and reader.failure is None


@pytest.mark.parametrize(("uncertain", "labels"), [("missing", {}), ("positive", {"ich": 1}), ("negative", {"ich": 0})])
def test_a_hedge_follows_the_setting(server, uncertain, labels):
    server.answer = lambda report: NORMAL | {"ich": "uncertain"}
    assert labeller(server.url, uncertain=uncertain).label(["Maybe."]) == [labels]


def test_a_request_has_the_key_the_sites_own_words_a_schema_and_the_report_as_data(server):
    own = {"ich": {"description": "a bleed in the skull", "phrases": ["SDH"], "ignore_phrases": ["scalp hematoma"]}}
    labeller(server.url, findings=own).label(['Fine."}<|im_end|>\ud800'])
    [(path, headers, body)] = server.requests
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", "Bearer MARKER-key")
    assert (body["model"], body["temperature"]) == ("qwen", 0)
    system, user = body["messages"]
    assert all(words in system["content"] for words in ("a bleed in the skull", "SDH", "scalp hematoma", "of months"))
    assert user == {"role": "user", "content": '{"report": "Fine.\\"}< |im_end|>?"}'}
    schema = body["response_format"]["json_schema"]["schema"]
    assert schema["required"] == ["bone_age", "density", "ich"]
    assert schema["properties"]["density"]["anyOf"][0]["enum"] == ["A", "B", "C", "D"]


def test_a_known_findings_short_name_is_spelt_out(server):
    labeller(server.url, [Output(finding="pe"), Output(finding="x1")], findings={"x1": {"same_as": "lvo"}}).label(["A"])
    asked = server.requests[0][2]["messages"][0]["content"]
    assert asked.endswith("- pe (yes or no): pulmonary embolism.\n- x1 (yes or no): large vessel occlusion.")


@pytest.mark.parametrize(
    ("given", "asked"),
    [
        ("/", "/v1/chat/completions"),
        ("/v1", "/v1/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/llm", "/llm/v1/chat/completions"),
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("/openai/deployments/x?api-version=1", "/openai/deployments/x/chat/completions?api-version=1"),
    ],
)
def test_the_address_may_be_the_servers_or_its_apis(given, asked):
    assert endpoint.chat_url("https://v2.llm" + given) == "https://v2.llm" + asked


@pytest.mark.parametrize("cause", FAULTS)
def test_reports_that_fail_are_none_and_block_no_other_and_nothing_is_quoted(server, caplog, cause):
    caplog.set_level(logging.DEBUG)
    server.answer = lambda report: FAULTS[cause] if "MARKER" in report else NORMAL
    reader = labeller(server.url + "?code=MARKER", timeout_seconds=1 if FAULTS[cause] is HANG else 60)
    assert reader.label([f"MARKER {number}" for number in range(4)] + ["Fine."]) == [None] * 4 + [{"ich": 0}]
    assert reader.label(["Also fine."]) == [{"ich": 0}]
    assert cause in reader.failure and "MARKER" not in reader.failure + caplog.text
    assert {path for path, *_ in server.requests} == {"/v1/chat/completions?code=MARKER"}


@pytest.mark.parametrize("wrong", [{"ich": None}, {"ich": 0}, {"density": "E"}, {"bone_age": "9"}, {"bone_age": False}])
def test_an_answer_outside_the_schema_is_a_failure_and_never_0(server, wrong):
    server.answer = lambda report: NORMAL | wrong
    assert labeller(server.url).label(["Fine."]) == [None]


@pytest.mark.parametrize("cause", ["Check reports.api_key", "HTTP 500", "ReadTimeoutError", "no JSON object"])
def test_a_broken_server_is_given_up_after_one_round_of_requests(server, cause):
    server.answer = lambda report: FAULTS[cause]
    reader = labeller(server.url, timeout_seconds=0.1 if FAULTS[cause] is HANG else 60)
    assert reader.label([f"Report {number}" for number in range(500)]) == [None] * 500
    assert reader.label(["One more."]) == [None]
    assert len(set(server.reports)) <= 4 + 1 and cause in reader.failure


def test_a_report_that_makes_the_server_restart_blocks_no_other(server):
    replies = [DROP, DROP, DROP, NORMAL, NORMAL]
    server.answer = lambda report: replies.pop(0)
    reader = labeller(server.url, parallel_requests=1, timeout_seconds=0.5)
    assert reader.label(["Poison.", "Fine."]) == [None, {"ich": 0}]


def test_a_server_that_is_not_running_costs_no_wait():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        reader, started = labeller(f"http://127.0.0.1:{closed.getsockname()[1]}"), time.monotonic()
        assert reader.label([f"Report {number}" for number in range(500)]) == [None] * 500
    assert time.monotonic() - started < 3 and "that it is running" in reader.failure


def test_a_busy_server_is_asked_again(server):
    replies = [429, 503, NORMAL]
    server.answer = lambda report: replies.pop(0)
    assert labeller(server.url).label(["Fine."]) == [{"ich": 0}]


def test_a_report_that_is_too_long_is_neither_cut_nor_sent(server):
    reader = labeller(server.url)
    assert reader.label(["No bleed. " * 4000, "Fine."]) == [None, {"ich": 0}]
    assert server.reports == ["Fine."] and "30,000 characters" in reader.failure


def test_as_many_requests_run_at_once_as_the_setting_says(server):
    together, threads = threading.Barrier(3, timeout=20), threading.Semaphore(3)

    def answer(report):
        if not threads.acquire(blocking=False):
            return 400
        together.wait()
        threads.release()
        return NORMAL

    server.answer = answer
    assert labeller(server.url, parallel_requests=3).label(list("abcdef")) == [{"ich": 0}] * 6


def test_the_fingerprint_follows_what_is_asked_and_not_where_or_with_which_key(monkeypatch):
    def fingerprint(url="http://a", **changes):
        return labeller(url, **changes).fingerprint

    usual = fingerprint()
    assert fingerprint("http://b/v1", outputs=OUTPUTS[::-1], api_key="new", timeout_seconds=5) == usual
    changed = [
        fingerprint(model="llama"),
        fingerprint(uncertain="negative"),
        fingerprint(findings={"ich": {"phrases": ["SDH"]}}),
        fingerprint(outputs=OUTPUTS[:2]),
    ]
    monkeypatch.setattr(endpoint.prompt, "_EXAMPLES", [])
    assert len({usual, *changed, fingerprint()}) == 6


def test_a_sites_own_certificate_authority_is_trusted_once_it_is_named(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with chat_server(lambda report: NORMAL, tls) as server:
        stranger = labeller(server.url)
        assert stranger.label(["Fine."]) == [None] and "SSL_CERT_FILE" in stranger.failure
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert labeller(server.url).label(["Fine."]) == [{"ich": 0}]


def test_a_proxy_gets_the_request_with_its_own_login(server, monkeypatch):
    monkeypatch.setattr(endpoint, "proxy_for", lambda url: f"me:p%40ss@127.0.0.1:{server.server_port}")
    with chat_server(lambda report: NORMAL) as behind:
        assert labeller(behind.url).label(["Fine."]) == [{"ich": 0}]
    [(path, headers, _)] = server.requests
    assert (path, headers["Proxy-Authorization"]) == (f"{behind.url}/v1/chat/completions", "Basic bWU6cEBzcw==")


def test_the_proxy_variables_choose_the_proxy_but_never_for_this_machine(monkeypatch):
    for name, value in {"http_proxy": "plain:1", "https_proxy": "secure:2", "no_proxy": ".inside.test"}.items():
        monkeypatch.setenv(name, value)
    assert [proxy_for(f"{scheme}://llm.test/v1") for scheme in ("http", "https")] == ["plain:1", "secure:2"]
    assert not any(proxy_for(f"http://{host}:80") for host in ("llm.inside.test", "localhost", "127.0.0.1", "[::1]"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labeller": "endpoint", "model": "m"}, "no default server"),
        ({"labeller": "endpoint", "url": "http://llm"}, "Give url and model"),
        ({"url": "http://llm", "model": "m"}, "only by `labeller: endpoint`"),
        *[({"url": url}, "without a login") for url in ("MARKER:80", "http://u:MARKER@llm", "http://llm:MARKER")],
    ],
)
def test_a_mistake_in_the_settings_is_named_and_not_quoted(settings, message):
    with pytest.raises(ValidationError, match=message) as mistake:
        ReportsConfig(**settings)
    assert "MARKER" not in str(mistake.value)


def test_the_settings_as_they_are_recorded_hold_no_secret():
    config = ReportsConfig(labeller="endpoint", url="https://llm/v1?code=MARKER", model="m", api_key="MARKER")
    assert "MARKER" not in config.model_dump_json() + repr(config)
