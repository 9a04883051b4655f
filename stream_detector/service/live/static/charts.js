// plotly.js reads tags in its labels, so no key or field name is ever handed to it.

const theme = getComputedStyle(document.documentElement);
const colour = (name) => theme.getPropertyValue(`--${name}`).trim();
const AXIS = { fixedrange: true, zeroline: false, gridcolor: "#eef1f6", exponentformat: "SI" };

function draw(element, traces, { xaxis, yaxis, ...layout }) {
  Plotly.react(
    element,
    traces,
    {
      margin: { l: 46, r: 6, t: 4, b: 20 },
      font: { family: theme.fontFamily, size: 10.5, color: colour("quiet") },
      showlegend: false,
      width: element.clientWidth,
      height: element.clientHeight,
      xaxis: { ...AXIS, ...xaxis },
      yaxis: { ...AXIS, nticks: 5, ticksuffix: " ", ...yaxis },
      ...layout,
    },
    { displayModeBar: false },
  );
}

function dots(x, y, marker, keep = () => true) {
  const kept = (values) => values.filter((_, row) => keep(row));
  return { x: kept(x), y: kept(y), mode: "markers", marker, hoverinfo: "x+y" };
}

export function drawRates(element, rates) {
  const line = { color: colour("value"), width: 1.5 };
  draw(element, [{ y: rates, mode: "lines", line, fill: "tozeroy", fillcolor: colour("band") }], {
    margin: { l: 0, r: 0, t: 1, b: 0 },
    hovermode: false,
    xaxis: { visible: false },
    yaxis: { visible: false },
  });
}

// One closed outline for each stretch of events that has a band.
function outline(x, low, high) {
  const shape = { x: [], y: [] };
  let rows = [];
  for (let row = 0; row <= x.length; row++) {
    if (low[row] != null && high[row] != null) {
      rows.push(row);
    } else if (rows.length) {
      const back = [...rows].reverse();
      shape.x.push(...rows.map((r) => x[r]), ...back.map((r) => x[r]), null);
      shape.y.push(...rows.map((r) => high[r]), ...back.map((r) => low[r]), null);
      rows = [];
    }
  }
  return shape;
}

// The incidents that overlap the events, as shaded spans.
function spans(events, incidents) {
  const stamp = (time) => new Date(time).toISOString().slice(0, -1);
  const [first, last] = [events.times[0], events.times.at(-1)];
  return incidents
    .filter(({ incident }) => incident.opened)
    .map(({ incident: { opened, status, time } }) => [
      stamp(opened),
      status === "closed" && time ? stamp(time) : last,
    ])
    .filter(([from, to]) => from <= last && to >= first)
    .map(([from, to]) => ({
      x0: from > first ? from : first,
      x1: to < last ? to : last,
      yref: "paper",
      y0: 0,
      y1: 1,
      layer: "below",
      fillcolor: colour("episode"),
      line: { width: 0 },
    }));
}

// All the values, and as much of the band as leaves them a third of the height.
function extent(y, low, high) {
  const known = (values) => values.filter((value) => value != null);
  const [least, most] = [Math.min(...known(y)), Math.max(...known(y))];
  const span = most - least;
  if (!(span > 0)) return { autorange: true };
  const bottom = Math.max(least - span, Math.min(least, ...known(low)));
  const top = Math.min(most + span, Math.max(most, ...known(high)));
  return { range: [bottom - span / 12, top + span / 12] };
}

export function drawSeries(element, events, column, incidents) {
  const x = events.times ?? events.serials;
  const y = events.values[column];
  const [low, high] = [events.low[column], events.high[column]];
  const band = outline(x, low, high);
  const line = { color: colour("value"), width: 1.3 };
  // An anomaly is a whole event. It is marked strongly on the features that left their band.
  const outside = (row) => y[row] < (low[row] ?? -Infinity) || y[row] > (high[row] ?? Infinity);
  const flagged = (strong) => (row) => events.anomaly[row] && outside(row) === strong;
  const mode = x.length < 80 ? "lines+markers" : "lines";
  draw(
    element,
    [
      { ...band, mode: "none", fill: "toself", fillcolor: colour("band"), hoverinfo: "skip" },
      { x, y, mode, line, marker: { size: 4 }, hoverinfo: "x+y" },
      dots(x, y, { color: colour("anomaly"), size: 3, opacity: 0.45 }, flagged(false)),
      dots(x, y, { color: colour("anomaly"), size: 5 }, flagged(true)),
    ],
    {
      margin: { l: 46, r: 6, t: 4, b: events.times ? 30 : 20 },
      xaxis: {
        type: events.times ? "date" : "linear",
        nticks: Math.round(element.clientWidth / 70),
        tickangle: 0,
      },
      yaxis: extent(y, low, high),
      shapes: events.times ? spans(events, incidents) : [],
    },
  );
}

// With one feature there is no second axis: centroids stand as high as their share of the weight.
export function drawClusters(element, events, model, across, up) {
  const total = model.weights.reduce((sum, weight) => sum + weight, 0) || 1;
  const shares = model.weights.map((weight) => weight / total);
  const flat = model.centroids.length === 1;
  const x = events?.values[across] ?? [];
  const y = flat ? x.map(() => 0) : (events?.values[up] ?? []);
  const used = (row) => shares[row] > 0;
  const ring = {
    size: shares.filter((share) => share > 0).map((share) => 6 + 34 * Math.sqrt(share)),
    color: "#0d85771f",
    opacity: 1,
    line: { color: colour("centroid"), width: 1.5 },
  };
  draw(
    element,
    [
      dots(x, y, { color: colour("value"), size: 4, opacity: 0.3 }, (row) => !events.anomaly[row]),
      dots(x, y, { color: colour("anomaly"), size: 4.5 }, (row) => events.anomaly[row]),
      dots(model.centroids[across], flat ? shares : model.centroids[up], ring, used),
    ],
    { yaxis: { tickformat: flat ? ".0%" : "" } },
  );
}
