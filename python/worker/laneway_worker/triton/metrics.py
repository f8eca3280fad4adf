"""A model's own metrics. The server keeps them, so that all of its instances add to one series."""

import math
from collections.abc import Iterable

from .calls import server
from .values import TritonModelException


class Metric:
    def __init__(self, kind: str, series: int) -> None:
        self._kind = kind
        self._series = series

    def _change(self, verb: str, value: float, *kinds: str) -> None:
        falls = self._kind == MetricFamily.COUNTER and value < 0
        if self._kind not in kinds or falls or not math.isfinite(value):
            raise TritonModelException(f"a {self._kind.lower()} cannot {verb} {value}")
        server().tell(verb, self._series, value=float(value))

    def increment(self, value: float) -> None:
        self._change("add", value, MetricFamily.COUNTER, MetricFamily.GAUGE)

    def set(self, value: float) -> None:
        self._change("set", value, MetricFamily.GAUGE)

    def observe(self, value: float) -> None:
        self._change("observe", value, MetricFamily.HISTOGRAM)

    def value(self) -> float:
        if self._kind == MetricFamily.HISTOGRAM:
            raise TritonModelException("a histogram has no single value")
        return float(server().ask("read", series=self._series))


class MetricFamily:
    COUNTER, GAUGE, HISTOGRAM = "COUNTER", "GAUGE", "HISTOGRAM"

    def __init__(self, name: str, description: str, kind: str) -> None:
        if kind not in (self.COUNTER, self.GAUGE, self.HISTOGRAM):
            raise TritonModelException(f"{kind!r} is not a kind of metric")
        self._family = {"name": str(name), "help": str(description), "kind": kind}
        self._known: dict[frozenset[tuple[str, str]], int] = {}

    def Metric(  # noqa: N802
        self, labels: dict[str, str] | None = None, buckets: Iterable[float] | None = None
    ) -> Metric:
        kind = self._family["kind"]
        if (buckets is None) == (kind == self.HISTOGRAM):
            raise TritonModelException("a histogram needs buckets, and no other kind takes them")
        labels = {str(name): str(value) for name, value in (labels or {}).items()}
        key = frozenset(labels.items())
        if key not in self._known:
            bounds = [
                float(each) for each in (() if buckets is None else buckets) if each != math.inf
            ]
            self._known[key] = server().ask("define", **self._family, labels=labels, buckets=bounds)
        return Metric(kind, self._known[key])
