"""How a request reaches one address: the environment's proxy and certificates."""

import contextlib
import importlib
import ipaddress
import os
import re
import ssl
import urllib.request
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

import certifi
import httpcore

from skipctl.support.errors import SkipctlError

_IDLE_SECONDS = 5  # the server may have closed a connection that waited out a rate limit
_REPLACING = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_ADDING = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @property
    def name(self) -> str:
        """The host as an address writes it."""
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def host_header(self) -> str:
        return self.name if self.port == _PORTS[self.scheme] else f"{self.name}:{self.port}"

    def url(self, target: str = "/") -> httpcore.URL:
        return httpcore.URL(scheme=self.scheme, host=self.host, port=self.port, target=target)


def origin_of(address: str) -> Origin | None:
    with contextlib.suppress(ValueError):
        parts = urlsplit(address)
        if parts.scheme in _PORTS and parts.hostname:
            host = parts.hostname.encode("idna").decode()
            return Origin(parts.scheme, host, parts.port or _PORTS[parts.scheme])
    return None


class Proxy(NamedTuple):
    address: str
    """It may hold a password, so messages give only the source."""
    source: str


def proxy_for(url: Origin) -> Proxy | None:
    settings = urllib.request.getproxies()
    if any(_exempts(entry, url) for entry in re.findall(r"[^,\s]+", settings.get("no", ""))):
        return None
    for scheme in (url.scheme, "all"):
        if address := settings.get(scheme, "").strip():
            names = (f"{scheme}_proxy", f"{scheme.upper()}_PROXY")
            source = _first_set(names) or "the system's settings"
            return Proxy(address if "://" in address else f"http://{address}", source)
    return None


def _exempts(entry: str, url: Origin) -> bool:
    """Whether an entry of NO_PROXY covers the address: a domain, an IP address or a range."""
    scheme, _, entry = entry.lower().rpartition("://")
    if scheme not in ("", "all", url.scheme):
        return False
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry, strict=False)
    if entry == "*":
        return True
    domain = entry.lstrip("*.").rstrip("/")
    names = (url.name, f"{url.name}:{url.port}")
    return any(f".{name}".endswith(f".{domain}") for name in names)


def _first_set(variables: tuple[str, ...]) -> str | None:
    return next((name for name in variables if os.environ.get(name)), None)


def _trusted_certificates() -> ssl.SSLContext:
    variable = _first_set(_REPLACING + _ADDING)
    if variable in _REPLACING:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context = ssl.create_default_context(cafile=certifi.where())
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


def open_pool(proxy: Proxy | None) -> httpcore.ConnectionPool:
    context = _trusted_certificates()
    if proxy is None:
        return httpcore.ConnectionPool(ssl_context=context, keepalive_expiry=_IDLE_SECONDS)
    origin = origin_of(proxy.address)
    if origin is None:
        raise SkipctlError(
            f"cannot read the proxy in {proxy.source}; write it like http://HOST:PORT, or like "
            "socks5://HOST:PORT with socksio installed"
        )
    parts = urlsplit(proxy.address)
    login = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")
    settings: dict[str, Any] = {
        "proxy_url": origin.url(),
        "proxy_auth": login if any(login) else None,
        "ssl_context": context,
        "keepalive_expiry": _IDLE_SECONDS,
    }
    if not origin.scheme.startswith("socks"):
        own_context = context if origin.scheme == "https" else None
        return httpcore.HTTPProxy(proxy_ssl_context=own_context, **settings)
    try:
        importlib.import_module("socksio")
    except ImportError:
        raise SkipctlError(
            f"the proxy in {proxy.source} is a SOCKS proxy; run `pip install socksio`, or add the "
            "tracker's host to NO_PROXY"
        ) from None
    return httpcore.SOCKSProxy(**settings)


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
