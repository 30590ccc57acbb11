"""A language model as a labeller, behind any OpenAI-compatible chat server. Merkow et al. took their labels so."""

import hashlib
import re
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import orjson
import urllib3

from mmc_exporter.config.reports import ReportsConfig
from mmc_exporter.domain.outputs import Output
from mmc_exporter.domain.values import MAX_MAGNITUDE
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.http_client import Advice, FellSilentError, endpoint_failure, post_json, proxy_for
from mmc_exporter.inputs.reports import prompt

MAX_REPORT_CHARACTERS = 30_000
CONNECT_SECONDS = 3
# A request that has timed out is not sent again, since it would take as long again.
RETRY = urllib3.Retry(
    total=2,
    connect=0,
    read=0,
    other=0,
    backoff_factor=1,
    retry_after_max=20,
    status_forcelist=[408, 424, 429, *range(500, 600)],
    allowed_methods=["POST"],
    raise_on_status=False,
)
TRIAL_REPORT = "IMPRESSION: Normal study."
RECOVERY_SECONDS = 20

_SETTING = "reports.url"
_ADVICE: Advice = {
    400: "Check reports.model, that its context holds the report, and that it takes a JSON schema.",
    404: "Check its address, and reports.model.",
    429: "Lower reports.parallel_requests.",
    "ReadTimeoutError": "If it is only slow, raise reports.timeout_seconds or lower reports.parallel_requests.",
}
# Some servers leave a model's reasoning, or a Markdown fence, around its answer.
_WRAPPED_ANSWER = re.compile(r"\s*(?:<think>.*?</think>\s*)?(?:```(?:json)?\s*)?(\{.*\})\s*(?:```\s*)?", re.DOTALL)


class EndpointLabeller:
    """Asks about one report at a time.

    After a failure it tries a report of our own. If that fails too, the server is at fault, and this labeller sends
    nothing more. Otherwise the report was, and the others go on.
    """

    def __init__(self, config: ReportsConfig, outputs: Sequence[Output]) -> None:
        assert config.url is not None
        self._config, self._url = config, chat_url(config.url)
        self._outputs = sorted(outputs, key=lambda output: output.finding)
        self._instructions = prompt.instructions(config, self._outputs)
        self._schema = prompt.answer_schema(self._outputs)
        self._trying = threading.Lock()
        self._outage: str | None = None
        self._last_failure: str | None = None
        self.findings = tuple(output.finding for output in outputs)
        ranges = [output.range for output in self._outputs if output.kind == "number"]
        self.fingerprint = hashlib.sha256(orjson.dumps([self._request(""), config.uncertain, ranges])).hexdigest()

    @property
    def failure(self) -> str | None:
        return self._outage or self._last_failure

    def label(self, texts: Sequence[str]) -> list[Mapping[str, float] | None]:
        distinct = dict.fromkeys(texts)
        with ThreadPoolExecutor(self._config.parallel_requests) as threads:
            labels = dict(zip(distinct, threads.map(self._label, distinct), strict=True))
        return [labels[text] for text in texts]

    def _label(self, text: str) -> dict[str, float] | None:
        if not (self.findings and text.strip()):
            return {}
        if len(text) > MAX_REPORT_CHARACTERS:
            self._last_failure = f"a report of over {MAX_REPORT_CHARACTERS:,} characters is not sent to the endpoint."
            return None
        with self._trying:
            if self._outage:
                return None
        try:
            return self._ask(text)
        except ExporterError as error:
            self._last_failure = str(error)
            # The report may have stalled the server, or made it restart.
            patience = min(RECOVERY_SECONDS, 5 * self._config.timeout_seconds) * isinstance(error, FellSilentError)
        with self._trying:
            self._outage = self._outage or self._fault_of_server(patience)
        return None

    def _fault_of_server(self, patience: float) -> str | None:
        """Why the server fails on our own report for this many seconds, or None as soon as it labels it."""
        deadline = time.monotonic() + patience
        while True:
            try:
                self._ask(TRIAL_REPORT)
                return None
            except ExporterError as error:
                if time.monotonic() >= deadline:
                    return str(error)
            time.sleep(patience / 10)

    def _ask(self, text: str) -> dict[str, float]:
        reply = post_json(
            self._url,
            self._request(text),
            setting=_SETTING,
            api_key=self._config.api_key,
            timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=self._config.timeout_seconds),
            retry=RETRY,
            proxy=proxy_for(self._url),
            advice=_ADVICE,
        )
        answer = _answer_in(reply)
        if not answer.keys() >= set(self.findings):
            raise _off_schema("left a finding out of its answer")
        labels = {output.finding: self._value(output, answer[output.finding]) for output in self._outputs}
        return {finding: label for finding, label in labels.items() if label is not None}

    def _request(self, text: str) -> dict[str, object]:
        return {
            "model": self._config.model,
            "messages": [
                {"role": "system", "content": self._instructions},
                {"role": "user", "content": prompt.question(text)},
            ],
            "temperature": 0,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "labels", "strict": True, "schema": self._schema},
            },
        }

    def _value(self, output: Output, answer: object) -> float | None:
        """One finding's answer as a label. A number outside the output's range is no label."""
        if output.is_yes_or_no:
            if answer in prompt.YES_OR_NO_ANSWERS:
                return {"present": 1.0, "absent": 0.0, "uncertain": self._config.uncertain_label}.get(str(answer))
        elif answer is None:
            return None
        elif output.kind == "class":
            if answer in output.values:
                return float(output.values.index(answer))
        elif isinstance(answer, int | float) and not isinstance(answer, bool):
            lowest, highest = output.range or (-MAX_MAGNITUDE, MAX_MAGNITUDE)
            return float(answer) if lowest <= answer <= highest else None
        raise _off_schema("gave an answer that the finding cannot have")


def chat_url(base: str) -> str:
    """The address for chat completions, from that of a server, of its API, or that address itself."""
    parts = urlsplit(base)
    api = parts.path.rstrip("/")
    if not api.endswith("/chat/completions"):
        names_api = re.search(r"/(v\d[^/]*|deployments)(/|$)", api)
        api += "/chat/completions" if names_api else "/v1/chat/completions"
    return parts._replace(path=api, fragment="").geturl()


def _answer_in(reply: bytes) -> dict[str, object]:
    """The JSON object that the model wrote."""
    try:
        choice = orjson.loads(reply)["choices"][0]
        content, ending = choice["message"].get("content"), choice.get("finish_reason")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise endpoint_failure(_SETTING, "gave no chat completion", "Check that it is OpenAI-compatible.") from None
    if ending in ("length", "content_filter"):
        raise endpoint_failure(_SETTING, "cut its answer short", "Check its context size and its content filter.")
    try:
        return orjson.loads(wrapped[1] if (wrapped := _WRAPPED_ANSWER.fullmatch(content)) else "")
    except (ValueError, TypeError):
        raise _off_schema("gave an answer that is no JSON object") from None


def _off_schema(what: str) -> ExporterError:
    return endpoint_failure(_SETTING, what, "Check that it supports a JSON schema as response_format.")
