"""A run's folder: one run for ever, and one process at a time."""

import fcntl
import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from fedmaas.errors import InputError
from fedmaas.files import replace_file
from fedmaas.settings import flatten, read_file
from fedmaas_simulation.settings import SimulationSettings, simulation_settings

FORMAT = 1
MARK, CONFIG, SUMMARY, STATE = "run.json", "config.toml", "summary.json", "state"


def default_folder(settings: SimulationSettings, suffix: str = "") -> Path:
    """The same settings give the same name, so the same command resumes."""
    named = {"preset": settings.preset, "city": settings.city, "seed": settings.seed}
    name = f"{settings.preset}-{Path(settings.city).resolve().name}-seed{settings.seed}"
    if settings != simulation_settings(named | {"columns": settings.columns}):
        name += "-" + hashlib.sha256(settings.model_dump_json().encode()).hexdigest()[:6]
    return Path("runs", name + suffix)


@contextmanager
def claim(folder: Path, settings: SimulationSettings, inputs: Mapping[str, str]) -> Iterator[None]:
    """Start this run in `folder`, or reopen it. `inputs` identify what the settings only name."""
    mark = folder / MARK
    if folder.exists() and not mark.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} holds something that is not a run: choose another --out")
    folder.mkdir(parents=True, exist_ok=True)
    with mark.open("a+", encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"a run is going on in {folder}: wait, or choose another --out"
            ) from None
        if file.tell():
            _check_same(folder, settings, inputs)
        else:
            replace_file(folder / CONFIG, tomli_w.dumps(settings.model_dump(mode="json")).encode())
            json.dump({"format": FORMAT, "inputs": inputs}, file)
            file.flush()
        yield


def _check_same(folder: Path, settings: SimulationSettings, inputs: Mapping[str, str]) -> None:
    try:
        mark = json.loads((folder / MARK).read_bytes())
        version, their_inputs = int(mark["format"]), dict(mark.get("inputs", {}))
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{folder / MARK} is not ours: choose another --out") from None
    if version > FORMAT:
        raise InputError(f"{folder} has format {version}, not {FORMAT}: upgrade fedmaas")
    theirs, ours = read_file(folder / CONFIG), flatten(settings.model_dump(mode="json"))
    differences = [
        f"{name} is {theirs[name]}, not {value}"
        for name, value in ours.items()
        if theirs.get(name, value) != value
    ] + [f"{name} differs" for name, value in inputs.items() if their_inputs.get(name) != value]
    if differences:
        raise InputError(
            f"{folder} holds another run (its {differences[0]}): choose another --out, or delete it"
        )
