"""How a request reaches one address: the environment's proxy and certificates.

httpx would set up every proxy in the environment, and fail on one that this address never uses.
"""

import contextlib
import ipaddress
import os
import re
import ssl
import urllib.request
from typing import NamedTuple

import httpx

from skipctl.support.errors import SkipctlError

_REPLACING = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_ADDING = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PORTS = {"http": 80, "https": 443}


class Proxy(NamedTuple):
    address: str
    """It may hold a password, so messages give only the source."""
    source: str


def proxy_for(url: httpx.URL) -> Proxy | None:
    settings = urllib.request.getproxies()
    if any(_exempts(entry, url) for entry in re.findall(r"[^,\s]+", settings.get("no", ""))):
        return None
    for scheme in (url.scheme, "all"):
        if address := settings.get(scheme, "").strip():
            names = (f"{scheme}_proxy", f"{scheme.upper()}_PROXY")
            source = _first_set(names) or "the system's settings"
            return Proxy(address if "://" in address else f"http://{address}", source)
    return None


def _exempts(entry: str, url: httpx.URL) -> bool:
    """Whether an entry of NO_PROXY covers the address: a domain, an IP address or a range."""
    scheme, _, entry = entry.lower().rpartition("://")
    if scheme not in ("", "all", url.scheme):
        return False
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry, strict=False)
    if entry == "*":
        return True
    host = f"[{url.host}]" if ":" in url.host else url.host
    domain = entry.lstrip("*.").rstrip("/")
    names = (host, f"{host}:{url.port or _PORTS[url.scheme]}")
    return any(f".{name}".endswith(f".{domain}") for name in names)


def _first_set(variables: tuple[str, ...]) -> str | None:
    return next((name for name in variables if os.environ.get(name)), None)


def _trusted_certificates() -> ssl.SSLContext:
    variable = _first_set(_REPLACING + _ADDING)
    if variable in _REPLACING:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context = httpx.create_ssl_context(trust_env=False)
        context.load_default_certs()
    if variable is None:
        return context
    path = os.environ[variable]
    try:
        if any(map(os.path.isdir, path.split(os.pathsep))):
            context.load_verify_locations(capath=path)
        else:
            context.load_verify_locations(cafile=path)
    except OSError as error:
        cause = "it has no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise SkipctlError(
            f"{variable} names {path}, which cannot be used ({cause}); correct or unset it"
        ) from None
    return context


def open_transport(proxy: Proxy | None) -> httpx.HTTPTransport:
    context = _trusted_certificates()
    if proxy is None:
        return httpx.HTTPTransport(verify=context)
    try:
        url = httpx.URL(proxy.address)
        if not url.host or not 0 <= (url.port or 0) < 2**16:
            raise ValueError
        route = httpx.Proxy(url, ssl_context=context if url.scheme == "https" else None)
        return httpx.HTTPTransport(verify=context, proxy=route)
    except ImportError:
        raise SkipctlError(
            f"the proxy in {proxy.source} is a SOCKS proxy; run `pip install 'httpx[socks]'`, or "
            "add the tracker's host to NO_PROXY"
        ) from None
    except (ValueError, httpx.InvalidURL):
        raise SkipctlError(
            f"cannot read the proxy in {proxy.source}; write it like http://HOST:PORT, or like "
            "socks5://HOST:PORT with httpx[socks] installed"
        ) from None


def refused_certificate(error: BaseException) -> str | None:
    """If a certificate caused the error, say why and what to do."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause is None:
        return None
    remedy = "if it is your company's, name that authority's PEM file in SSL_CERT_FILE"
    if variable := _first_set(_REPLACING + _ADDING):
        remedy = f"check the address, and that {variable} has the certificate's authority"
    return f"the server's certificate is refused ({cause.verify_message.rstrip('.')}); {remedy}"
