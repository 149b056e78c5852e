"""A project's sample, the labels that would improve it, and its audit."""

from typing import Any

from starlette.responses import Response

from cosfiredb.discovery.samples.summary import describe_sample
from cosfiredb.results.table import Results
from cosfiredb_indexer.service.arguments import Filtering, Pinning, Positive, Showing, Whole, about
from cosfiredb_indexer.service.endpoints import Route
from cosfiredb_indexer.service.openapi import table_of
from cosfiredb_indexer.service.replies import table_reply
from cosfiredb_indexer.service.routes.anomalies import InProject, writing
from cosfiredb_indexer.service.served import Served


class Learning(Showing, Filtering, InProject):
    pass


class Proposing(Learning):
    top: Positive = about("How many sources to propose.", 10)


class Cutting(Learning):
    top: Positive | None = about("Cut the sample at this size.")
    purity: float | None = about("Cut it where it is expected to be this pure.", gt=0, le=1)


class Sampling(Cutting, Pinning):
    offset: Whole = about("Rows to skip.", 0)
    limit: Positive | None = about("The most rows to return. The sample itself stays whole.")


class Auditing(Cutting):
    count: Positive = about("How many sources to draw.", 100)


def _options(served: Served, arguments: Learning) -> dict[str, Any]:
    return served.filters(arguments) | {"columns": served.columns(arguments.columns)}


def _reply(served: Served, arguments: Learning, table: Results) -> Response:
    served.at_most("rows", len(table), served.limits.rows)
    table.meta["summary"] = describe_sample(table.meta)
    return table_reply(served, table, arguments, "sample")


def sample(served: Served, arguments: Sampling) -> Response:
    """List a project's likely members, each with its probability"""
    options = _options(served, arguments)

    def find(depth: int | None) -> Results:
        whole = served.db.sample(arguments.project, arguments.top, arguments.purity, **options)
        table: Results = whole[:depth].copy()
        return table

    if arguments.version is None:
        return _reply(served, arguments, find(None)[arguments.offset :][: arguments.limit])
    most = served.limits.rows
    rows = range(arguments.offset, arguments.offset + arguments.limit if arguments.limit else most)
    page = served.page(arguments, find, rows, latest=served.db.version, depth=most, count="limit")
    return _reply(served, arguments, page)


def sample_next(served: Served, arguments: Proposing) -> Response:
    """Choose the sources whose labels would teach a sample most"""
    options = _options(served, arguments)
    table = served.db.sample_next(arguments.project, top=arguments.top, **options)
    return _reply(served, arguments, table)


def audit(served: Served, arguments: Auditing) -> Response:
    """Draw random sources to judge, which measure a sample's purity and completeness

    It needs a writable server and the token.
    """
    served.at_most("rows", arguments.count, served.limits.rows)
    options = _options(served, arguments) | arguments.model_dump(include={"count", "top", "purity"})
    with writing(served) as db:
        table = db.audit(arguments.project, **options)
    return _reply(served, arguments, table)


_TABLE, _READS = table_of("sample"), ("GET", "POST")
ROUTES = [
    *(Route(verb, "/v1/sample", sample, _TABLE, lane=lambda _: "rescoring") for verb in _READS),
    *(
        Route(verb, "/v1/sample/next", sample_next, _TABLE, lane=lambda _: "ranking")
        for verb in _READS
    ),
    Route("POST", "/v1/sample/audit", audit, _TABLE, writes=True),
]
