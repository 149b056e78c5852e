"""Prometheus metrics. Their labels come from our routes, never from what a request says."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_METHODS = {"GET", "HEAD", "POST", "DELETE"}


class Metrics:
    """Each app has its own registry, so that it cannot clash with a host's or another's."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "cosfiredb_requests", "Requests", ("route", "method", "status"), registry=registry
        )
        self._seconds = Histogram(
            "cosfiredb_request_seconds",
            "Time to answer, waiting included",
            ("route",),
            buckets=_BUCKETS_S,
            registry=registry,
        )
        self._series: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}
        self.active = Gauge("cosfiredb_active_requests", "Running or waiting", registry=registry)
        self.sources = Gauge("cosfiredb_sources", "Stored sources", registry=registry)
        self.version = Gauge("cosfiredb_database_version", "Commits so far", registry=registry)

    def record(self, route: str, method: str, status: int, seconds: float) -> None:
        key = route, method if method in _METHODS else "other", status
        if key not in self._series:
            self._series[key] = self._requests.labels(*key), self._seconds.labels(route)
        counter, histogram = self._series[key]
        counter.inc()
        histogram.observe(seconds)
