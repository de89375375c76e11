"""The socket that the API listens on."""

import errno
import ipaddress
import socket

from service.errors import InvalidInput
from service.settings import Settings


def bind(host: str, port: int, settings: Settings) -> socket.socket:
    """Take the port. Connections are refused until the server is ready and starts to listen."""
    if not 0 <= port <= 65_535:
        raise InvalidInput("bad_setting", "--port must be between 0 and 65535.")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InvalidInput("bad_setting", f"--host {host!r} is not an address.") from error
    # Of a name's addresses, IPv4 is the one that every client tries.
    family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not ipaddress.ip_address(address[0]).is_loopback and not has_key(settings):
        raise InvalidInput(
            "key_required",
            f"Refusing to listen on {host} without a key: anyone who can reach it could read and "
            "delete your data. Set FOREST_API_KEYS, or listen on 127.0.0.1.",
        )
    listener = socket.socket(family, kind, protocol)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        remedy = "--host" if error.errno == errno.EADDRNOTAVAIL else "--port"
        raise InvalidInput(
            "cannot_listen",
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another {remedy}.",
        ) from None
    return listener


def has_key(settings: Settings) -> bool:
    keys = settings.api_keys.get_secret_value() + settings.predict_keys.get_secret_value()
    return bool(keys.replace(",", "").strip())


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
