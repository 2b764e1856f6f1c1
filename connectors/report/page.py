"""Puts the text, the charts' data and the charting library into one file."""

import base64
import gzip
import hashlib
import os
from collections.abc import Mapping, Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2

from stream_clf.atomic import replacing
from stream_clf.engine import Engine

from . import wording
from .charts import chart_data
from .masking import masked_command, masked_urls
from .standings import Standings


def write_report(
    path: str | os.PathLike[str],
    engine: Engine,
    command: Sequence[str] | None = None,
    summary: Mapping[str, Any] | None = None,
) -> None:
    """Write the report on all that `engine` has seen so far.

    `command` is the words that started the run; secrets in them are masked. `summary` takes the
    place of the engine's own, for a run that knows more, such as one of parallel learners.
    """
    summary = engine.summary() if summary is None else summary
    standings, script = Standings(summary), _own_text("charts.js")
    library = resources.files("plotly").joinpath("package_data/plotly.min.js").read_bytes()
    page = _template().render(
        summary=summary,
        health=summary["field_health"],
        fields_with_findings=_fields_with_findings(summary["field_health"]),
        notes=list(map(masked_urls, summary["notes"])),
        settings=engine.settings,
        standings=standings,
        charts=chart_data(engine, standings, summary["labelled"]),
        command=command and masked_command(command),
        version=metadata.version("stream-clf"),
        style=_own_text("page.css"),
        script=script,
        library=base64.b64encode(gzip.compress(library, 4, mtime=0)).decode(),
        allowed_scripts=[_digest(script.encode()), _digest(library)],
    )
    with replacing(Path(path)) as file:
        file.write(page.encode(errors="replace"))


def _fields_with_findings(health: Mapping[str, Any]) -> list[tuple[Any, Any]]:
    """Each field with its finding or None; those with a warning come first."""
    found = {name: finding for finding in health["findings"] for name in finding["fields"]}
    pairs = [(field, found.get(field["name"])) for field in health["fields"]]
    return sorted(pairs, key=lambda pair: not pair[1] or pair[1]["level"] != "warning")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals["wording"] = wording
    environment.filters |= {
        "count": wording.count,
        "percent": wording.percent,
        "number": wording.number,
        "label": wording.label,
    }
    return environment.from_string(_own_text("page.html"))


def _own_text(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _digest(script: bytes) -> str:
    """How the page's security policy names a script that may run."""
    return base64.b64encode(hashlib.sha256(script).digest()).decode()
