"""An atlas as a page that needs no other file and no network.

The users' text reaches it only as JSON in attributes, which its script shows as text.
"""

import base64
import hashlib
import html
import io
import json
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

import numpy as np
from PIL import Image

from cosfiredb.discovery.atlas.chart import Chart
from cosfiredb.discovery.atlas.files import KEY, landmarks_json
from cosfiredb.discovery.atlas.picture import count_text, group_colour, headings, panels, thumbnails
from cosfiredb.results.colours import PALETTE
from cosfiredb.results.text import printable

POINTS, PICTURES = 20_000, 2000


def render(chart: Chart, db: Any, notes: Sequence[str] = ()) -> bytes:
    folder = resources.files(__package__)
    script = folder.joinpath("page.js").read_text("utf-8")
    title, facts = headings(chart, db, notes)
    texts = {
        "title": title,
        "facts": facts,
        "key": KEY,
        "landmarks": landmarks_json(chart.layout.landmarks),
        "content": json.dumps(_content(chart, db), separators=(",", ":")),
        "colours": "; ".join(f"--{name}: {colour}" for name, colour in PALETTE.items()),
        "digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    page = Template(folder.joinpath("page.html").read_text("utf-8"))
    escaped = {name: html.escape(text) for name, text in texts.items()}
    return page.substitute(escaped, script=script).encode()


def _content(chart: Chart, db: Any) -> dict[str, Any]:
    shown = panels(chart)
    typical = [chart.typical(group["group"]) for group in chart.summary]

    def chosen(count: int) -> Any:
        drawn = (chart.scattered(rows, count // len(shown)) for _, rows in shown)
        return np.unique(np.concatenate([*typical, *drawn]))

    pictured = chosen(PICTURES)
    rows = np.union1d(chosen(POINTS), pictured)
    table, panel = chart.table(rows), np.zeros(len(rows), int)
    for index, (_, own) in enumerate(shown):
        panel[np.isin(rows, own, kind="table")] = index
    pictures = map(_data_url, thumbnails(chart, db, pictured))
    return {
        "database": printable(db.path.name),
        "total": len(chart.addresses),
        "panels": [name and f"{name} · {len(own):,}" for name, own in shown],
        "groups": [
            {
                "number": group["group"],
                "colour": group_colour(group["group"]),
                "size": count_text(chart, group),
                "x": float(group["x"]),
                "y": float(group["y"]),
                "typical": rows.searchsorted(own).tolist(),
            }
            for group, own in zip(chart.summary, typical, strict=True)
        ],
        "id": list(map(printable, table["id"].tolist())),
        "group": table["group"].tolist(),
        "panel": panel.tolist(),
        **{name: table[name].astype(float).round(5).tolist() for name in ("x", "y", "ra", "dec")},
        "pictures": dict(zip(rows.searchsorted(pictured).tolist(), pictures, strict=True)),
    }


def _data_url(picture: Image.Image | None) -> str | None:
    if picture is None:
        return None
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=85, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
