"""Assembles tabs into one HTML file that embeds its scripts, styles and data."""

import base64
import gzip
import hashlib
import json
import math
from collections.abc import Sequence
from functools import cache
from html import escape
from importlib.metadata import PackageNotFoundError, distribution
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmxlite.common.display import sanitize_line
from dmxlite.common.errors import OperationalError
from dmxlite.viewer.tabs import Json, Tab


class _ChartLibrary(NamedTuple):
    compressed_script: str
    digest: str
    licence: str


def build_document(name: str, metadata: Json, tabs: Sequence[Tab]) -> str:
    """Return the page. Its data is gzipped and base64-encoded, so no text in it can close its element."""
    serialized_tabs = [
        {"view": tab.view, "title": tab.title, "data": tab.data, "omissions": tab.omissions} for tab in tabs
    ]
    data = json.dumps(
        _to_json_value({"name": name, **metadata, "tabs": serialized_tabs}), separators=(",", ":")
    )
    script, library = f'"use strict";\n{_read_assets(".js")}', _load_chart_library()
    return Template(_read_assets(".html")).substitute(
        title=escape(sanitize_line(name)),
        digests=f"{_compute_csp_hash(script)} {library.digest}",
        style=_read_assets(".css"),
        data=_compress(data),
        licence=library.licence,
        library=library.compressed_script,
        script=script,
    )


def _to_json_value(value: Any) -> Any:
    """Convert `value` recursively for JSON: arrays become lists, and non-finite numbers become None."""
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, pa.Array):
        value = value.to_numpy(zero_copy_only=False)
    if isinstance(value, np.ndarray | np.generic):
        array: Any = value
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            array = np.where(np.isfinite(array), array.astype(object), np.array(None))
        return array.tolist()
    return value


@cache
def _read_assets(suffix: str) -> str:
    """Concatenate the assets whose names end in `suffix`: base.js first, then in name order."""
    assets = sorted(
        files("dmxlite.viewer.assets").iterdir(), key=lambda asset: (asset.name != "base.js", asset.name)
    )
    return "\n".join(asset.read_text(encoding="utf-8") for asset in assets if asset.name.endswith(suffix))


def _compress(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode(), 3, mtime=0)).decode()


def _compute_csp_hash(script: str) -> str:
    """Return the hash source that permits `script` in the Content-Security-Policy."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


@cache
def _load_chart_library() -> _ChartLibrary:
    """Read plotly.js from the plotly package, without importing the package."""
    try:
        package = distribution("plotly")
        path = Path(str(package.locate_file("plotly/package_data/plotly.min.js")))
        script = path.read_text(encoding="utf-8")
    except (PackageNotFoundError, OSError) as error:
        raise OperationalError(
            "the viewer draws with plotly.js, which is not installed", hint="pip install plotly"
        ) from error
    banner = script[: script.index("*/")].strip("/*\n ")
    licence_text = package.read_text("licenses/LICENSE.txt") or package.read_text("LICENSE.txt") or ""
    return _ChartLibrary(_compress(script), _compute_csp_hash(script), f"* {banner}\n\n{licence_text}")
