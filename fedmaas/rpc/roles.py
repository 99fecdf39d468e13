"""Who a certificate says its holder is."""

import re
from dataclasses import dataclass
from enum import StrEnum

ROLE_DOMAIN = "role.fedmaas"


class Role(StrEnum):
    COORDINATOR = "coordinator"
    AGENT = "agent"
    FORECASTER = "forecaster"
    SCHEDULER = "scheduler"
    KEEPER = "keeper"
    OPERATOR = "operator"
    APP = "app"

    @property
    def dns_name(self) -> str:
        """A role is a DNS name in the certificate, so TLS itself checks a server's role."""
        return f"{self}.{ROLE_DOMAIN}"


@dataclass(frozen=True)
class Identity:
    role: Role
    name: str

    def covers(self, name: str) -> bool:
        """Replicas share a certificate: the one for `x` also speaks for `x-3` and `x/north`."""
        return re.fullmatch(rf"{re.escape(self.name)}(-[0-9]+|/.+)?", name) is not None
