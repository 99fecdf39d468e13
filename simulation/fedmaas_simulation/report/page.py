"""Fills the templates. Every value is escaped, so names from users' files stay text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("fedmaas_simulation.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(template: str, **values: object) -> str:
    """`template` is a file in `templates/` that extends `base.html`."""
    return _TEMPLATES.get_template(template).render(values)
