"""Who may make a request: keys, the Host check and the Origin check."""

import binascii
import hashlib
import hmac
import re
from base64 import b64decode

from pydantic import SecretStr

from service.api.problems import Forbidden, Unauthorized
from service.settings import Settings

OPEN_PATHS = frozenset({"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"})
READING_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
PREDICTING_POST = re.compile(r"/v1/models/[^/]+/predict(-file)?|/v2/models/.+/infer")
PREDICTING_GET = re.compile(r"/v2(/.*)?")
LOOPBACK_HOST = re.compile(rb"(localhost\.?|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)


class Guard:
    def __init__(self, settings: Settings) -> None:
        self._full_keys = _digests(settings.api_keys)
        self._predict_keys = _digests(settings.predict_keys)

    def check(self, method: str, path: str, headers: dict[bytes, bytes]) -> bool:
        """Raises unless the request may go on, and returns whether it has full access.

        It runs before routing, so it misses no route.
        """
        if path in OPEN_PATHS:
            return False
        has_full_access = True
        if self._full_keys or self._predict_keys:
            has_full_access = self._check_key(method, path, headers.get(b"authorization", b""))
        elif not LOOPBACK_HOST.fullmatch(headers.get(b"host", b"")):
            # A web page can point its own name at 127.0.0.1, but it cannot change this header.
            raise Forbidden(
                "foreign_host",
                "Without keys the service answers only to localhost, 127.0.0.1 and [::1]. "
                "Set FOREST_API_KEYS to reach it under another name.",
            )
        if method not in READING_METHODS and _is_cross_origin(headers):
            raise Forbidden(
                "foreign_origin",
                "A web page from another origin may not write to this service. "
                "Use the service's own page, or a client that is not a browser. "
                "A proxy must pass on the Host header, or name it in X-Forwarded-Host.",
            )
        return has_full_access

    def _check_key(self, method: str, path: str, authorization: bytes) -> bool:
        key = _presented_key(authorization)
        digest = hashlib.sha256(key).digest()
        if _is_among(digest, self._full_keys):
            return True
        if not _is_among(digest, self._predict_keys):
            raise Unauthorized(
                "invalid_key" if key else "missing_key",
                "Send a valid key as 'Authorization: Bearer KEY', "
                "or as the password of HTTP Basic.",
            )
        allowed = PREDICTING_GET if method in READING_METHODS else PREDICTING_POST
        if not allowed.fullmatch(path) or method not in ("GET", "HEAD", "POST"):
            raise Forbidden(
                "predict_only_key",
                "This key may only predict. Use a key from FOREST_API_KEYS for this route.",
            )
        return False


def _digests(keys: SecretStr) -> list[bytes]:
    """Digests have one length, so the time of a comparison does not tell a key's."""
    listed = (key.strip() for key in keys.get_secret_value().split(","))
    return [hashlib.sha256(key.encode()).digest() for key in listed if key]


def _is_among(digest: bytes, known: list[bytes]) -> bool:
    found = False
    for other in known:
        found |= hmac.compare_digest(digest, other)
    return found


def _presented_key(authorization: bytes) -> bytes:
    scheme, _, credentials = authorization.partition(b" ")
    match scheme.lower():
        case b"bearer":
            return credentials.strip()
        case b"basic":
            try:
                return b64decode(credentials).partition(b":")[2]
            except binascii.Error:
                return b""
    return b""


def _is_cross_origin(headers: dict[bytes, bytes]) -> bool:
    # A browser's own verdict also holds behind a proxy that rewrites Host.
    site = headers.get(b"sec-fetch-site")
    if site == b"same-origin":
        return False
    origin = headers.get(b"origin")
    if origin is None:
        return site in (b"cross-site", b"same-site")
    # Another origin's page cannot add X-Forwarded-Host: that needs a preflight, and none succeeds.
    forwarded = headers.get(b"x-forwarded-host", b"?").partition(b",")[0].strip()
    hosts = (headers.get(b"host", b"?").lower(), forwarded.lower() or b"?")
    return origin.partition(b"://")[2].lower() not in hosts
