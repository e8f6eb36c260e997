"""Where a server may listen."""

import ipaddress
import re

from recblend.errors import SettingError


def check_access(host: str, key: str | None) -> None:
    if key is not None and not re.fullmatch(r"[!-~]+", key):
        raise SettingError("An API key is one or more ASCII letters, digits or signs, with no spaces.")
    if key is None and not is_loopback(host):
        raise SettingError(
            f"Listening on {host!r} would let others read and change your users' data, so it needs an API key. "
            "Set RECBLEND_API_KEY to a long random text, such as 'openssl rand -hex 24' prints."
        )


def is_loopback(host: str) -> bool:
    """Of a name, or an address without brackets. No name is looked up: its owner could point it anywhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
