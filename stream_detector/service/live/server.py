"""The live page's routes."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import msgspec
import numpy as np

from stream_detector.service.http import Response, Route, Server
from stream_detector.service.live.history import pick
from stream_detector.service.live.watch import Watch

POINTS = 400  # events in a chart
CHARTS = 6  # features at a time

# The hash is that of the empty <style> element which plotly.js fills through the CSS object model.
# Its style sheet for maps is refused, and not missed.
POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
}


class LiveView(Watch):
    """An Observer that serves the page at `url` until it is closed."""

    def __init__(self, address: str = "127.0.0.1:0") -> None:
        super().__init__()
        static, script = files(__package__) / "static", "text/javascript"
        routes = {
            "/": _file(static / "index.html", "text/html"),
            "/page.css": _file(static / "page.css", "text/css"),
            "/icon.svg": _file(static / "icon.svg", "image/svg+xml"),
            "/page.js": _file(static / "page.js", script),
            "/charts.js": _file(static / "charts.js", script),
            "/plotly.js": _file(files("plotly") / "package_data" / "plotly.min.js", script),
            "/api/overview": _json(lambda query: self.ask(self.overview)),
            "/api/key": _json(self._key),
        }
        self._server = Server(address, routes, private=True)
        self.url = self._server.url

    def close(self) -> None:
        self._server.close()

    def _key(self, query: Mapping[str, str]) -> dict[str, Any]:
        """One key, or without `key` the feed that has none.

        `around` is the serial of an incident, and `feature` one that must be among those shown.
        """
        key = query.get("key")
        around = msgspec.convert(query.get("around"), int | None, strict=False)
        features, model, incidents, pieces = self.ask(lambda: self.key_facts(key))
        shown = list(range(len(features)))[:CHARTS]
        if query.get("feature") in features[CHARTS:]:
            shown = [features.index(query["feature"]), *shown[:-1]]
        answer: dict[str, Any] = {"features": features, "shown": shown, "incidents": incidents}
        if model is not None:
            # Stored state may have the features in another order than the input.
            columns = dict(zip(model["features"], np.transpose(model["centroids"]), strict=False))
            answer["model"] = {
                "status": model["status"],
                "events": model["events"],
                "weights": model["weights"],
                "centroids": [columns[features[n]].tolist() for n in shown] if columns else [],
            }
        if (events := pick(pieces, key, POINTS, around)) is not None:
            timed = not np.isnat(events.times).any()
            answer["events"] = {
                "serials": events.serials.tolist(),
                "times": np.datetime_as_string(events.times, "ms").tolist() if timed else None,
                "anomaly": events.anomaly.tolist(),
                "values": events.values[:, shown].T.tolist(),
                "low": events.low[:, shown].T.tolist(),
                "high": events.high[:, shown].T.tolist(),
            }
        return answer


def _file(path: Traversable, kind: str) -> Route:
    return lambda query: Response(path.read_bytes(), f"{kind}; charset=utf-8", headers=HEADERS)


def _json(answer: Callable[[Mapping[str, str]], object]) -> Route:
    def route(query: Mapping[str, str]) -> Response:
        try:
            return Response(msgspec.json.encode(answer(query)), "application/json", headers=HEADERS)
        except TimeoutError:
            return Response(b"The run is busy.\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        except msgspec.ValidationError:
            return Response(b"around must be a whole number.\n", status=HTTPStatus.BAD_REQUEST)

    return route
