"""Taking named files out of a zip archive, within a limit."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from fedmaas.errors import InputError

MAX_UNPACKED = 2_000_000_000
"""Bytes. `zipfile` never unpacks a member past its declared size, so the check needs no reading."""


@contextmanager
def unpacked(archive: Path, wanted: Callable[[str], bool]) -> Iterator[Path]:
    """A temporary folder of the wanted files, by their bare names in lower case."""
    with tempfile.TemporaryDirectory(prefix="fedmaas-") as folder:
        try:
            _unpack(archive, wanted, Path(folder))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"{archive} cannot be unpacked ({error}): fetch it again") from None
        yield Path(folder)


def _unpack(archive: Path, wanted: Callable[[str], bool], folder: Path) -> None:
    with zipfile.ZipFile(archive) as opened:
        if (size := sum(member.file_size for member in opened.infolist())) > MAX_UNPACKED:
            raise InputError(
                f"{archive} unpacks to {size / 1e9:.1f} GB, past the limit of "
                f"{MAX_UNPACKED / 1e9:g} GB: if you trust it, unpack it and name what comes out"
            )
        for member in opened.infolist():
            name = PurePosixPath(member.filename.replace("\\", "/")).name.lower()
            if name.startswith(".") or member.is_dir() or not wanted(name):
                continue
            if (folder / name).exists():
                raise InputError(f"{archive} holds {name!r} twice: make an archive of each folder")
            with opened.open(member) as source, (folder / name).open("wb") as target:
                shutil.copyfileobj(source, target)
