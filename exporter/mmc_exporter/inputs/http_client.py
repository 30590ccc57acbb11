"""Sending JSON to an endpoint that the config names. No error here quotes its address, its key or a body."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import orjson
import urllib3
from pydantic import SecretStr

from mmc_exporter.errors import ExporterError

# Even its warnings quote the URL, whose query may hold a key.
logging.getLogger("urllib3").setLevel(logging.CRITICAL)

# What to do about an HTTP status, or about an error of urllib3's.
Advice = Mapping[int | str, str]

_ADVICE: Advice = {
    **dict.fromkeys(range(300, 400), "Give its final address: redirects are not followed."),
    "SSLError": "Check its certificate. To trust your own authority, name its file in SSL_CERT_FILE.",
    "ProxyError": "Check the proxy variables, or add its host to NO_PROXY.",
    "ProxySchemeUnknown": "Give an http(s) proxy, or add its host to NO_PROXY.",
}


class FellSilentError(ExporterError):
    """The endpoint took a request, and then timed out or hung up."""


def post_json(
    url: str,
    body: object,
    *,
    setting: str,
    api_key: SecretStr | None,
    timeout: urllib3.Timeout,
    retry: urllib3.Retry,
    proxy: str | None = None,
    advice: Advice | None = None,
) -> bytes:
    """The body of the endpoint's answer. `setting` is the one that holds its address, such as `reports.url`."""
    key_setting = setting.partition(".")[0] + ".api_key"
    advice = {**_ADVICE, **dict.fromkeys((401, 403), f"Check {key_setting}."), **(advice or {})}
    headers = {"Content-Type": "application/json"}
    if api_key:
        headers["Authorization"] = f"Bearer {api_key.get_secret_value().strip()}"
    try:
        with _pool(proxy) as http:
            # A redirect would send patients' data to a place that the config does not name.
            reply = http.request(
                "POST", url, body=orjson.dumps(body), headers=headers, timeout=timeout, retries=retry, redirect=False
            )
    except urllib3.exceptions.HTTPError as error:
        cause = type(getattr(error, "reason", error)).__name__
        next_step = advice.get(cause, "Check its address, and that it is running.")
        failure = endpoint_failure(setting, f"gave no answer ({cause})", next_step)
        raise FellSilentError(*failure.args) if cause in ("ReadTimeoutError", "ProtocolError") else failure from None
    except ValueError:  # its text quotes the header
        raise endpoint_failure(setting, "cannot be sent this key", f"Check {key_setting} for line breaks.") from None
    if reply.status != 200:
        raise endpoint_failure(setting, f"answered HTTP {reply.status}", advice.get(reply.status, "Check its logs."))
    return reply.data


def endpoint_failure(setting: str, what: str, advice: str) -> ExporterError:
    return ExporterError(f"{setting}: the endpoint {what}. {advice}")


def proxy_for(url: str) -> str | None:
    """The proxy that HTTP_PROXY, HTTPS_PROXY and NO_PROXY give this address. Our own machine never has one."""
    parts = urlsplit(url)
    with suppress(ValueError):
        if parts.hostname == "localhost" or ip_address(parts.hostname or "").is_loopback:
            return None
    return None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)


def _pool(proxy: str | None) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager()
    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=unquote(address.auth)) if address.auth else None
    return urllib3.ProxyManager(address.url, proxy_headers=login)
