"""The settings that every service has."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from fedmaas.rpc.addresses import split_address
from fedmaas.settings import Settings


def _checked(address: str) -> str:
    split_address(address)
    return address


Address = Annotated[str, AfterValidator(_checked)]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"], BeforeValidator(lambda text: str(text).lower())
]


class ServiceSettings(Settings):
    listen: Address = "127.0.0.1:0"
    """Where to serve gRPC. Port 0 takes any free port."""
    metrics: Address = "127.0.0.1:0"
    """Where to serve /metrics, /healthz and /readyz, over plain HTTP."""
    certs: Path = Path("certs")
    """The folder with this service's ca.crt, tls.crt and tls.key."""
    data_dir: Path = Path("fedmaas-data")
    """The folder for whatever must outlive the process."""
    announce: Path | None = None
    """A JSON file to write the bound addresses to, once the service answers."""
    log_level: LogLevel = "info"
    """The least severe lines to log: debug, info, warning or error."""
    max_message_mib: int = Field(16, ge=2, le=1024)
    """The largest request that it accepts."""
    drain_seconds: float = Field(10, ge=0)
    """How long calls in progress may take to finish after SIGTERM."""
