"""A database over HTTP: a JSON API, Simple Cone Search and a web page. Needs the serve extra."""

from cosfiredb.errors import require

for _module in ("fastapi", "orjson", "prometheus_client", "python_multipart"):
    require(_module, extra="serve")

from cosfiredb_indexer.service.app import create_app  # noqa: E402
from cosfiredb_indexer.service.limits import Limits  # noqa: E402

__all__ = ["Limits", "create_app"]
