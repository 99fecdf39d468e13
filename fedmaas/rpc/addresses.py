"""Network addresses, written `HOST:PORT`."""

import re

from fedmaas.errors import InputError


def split_address(address: str) -> tuple[str, int]:
    """The host, with its brackets if it is an IPv6 address, and the port."""
    match = re.fullmatch(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):([0-9]{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise InputError(f"write the address {address!r} as HOST:PORT, such as 127.0.0.1:7400")
    return match[1], int(match[2])
