"""Fills the templates. Every value is escaped, so names from users' files stay text."""

import math

from jinja2 import Environment, PackageLoader, StrictUndefined


def number(value: float, spec: str = ".0f") -> str:
    """With a true minus sign, none before zero, and a dash for a figure that is not defined."""
    if not math.isfinite(value):
        return "\N{EN DASH}"
    sign = "+" if spec.startswith("+") else ""
    return format(value, f"{sign}z,{spec.removeprefix('+')}").replace("-", "\N{MINUS SIGN}")


def digits(typical: float, significant: int) -> str:
    """The format for amounts like this one, since a city's unit of money may be of any size."""
    whole = math.floor(math.log10(abs(typical))) + 1 if typical else 1
    return f".{max(0, significant - whole)}f"


_TEMPLATES = Environment(
    loader=PackageLoader("fedmaas_simulation.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"number": number, "digits": digits}


def render_page(template: str, **values: object) -> str:
    """`template` is a file in `templates/` that extends `base.html`."""
    return _TEMPLATES.get_template(template).render(values)
