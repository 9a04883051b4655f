// One key's score and features, in panels that zoom together.

// The traces of one panel, and the least and greatest value that it shows between two x.
function panel(curve, yaxis, inLegend) {
  const [x, y, flagged] = [curve.x, curve.y, curve.flagged].map(unpack);
  const places = x.map(onAxis);
  const band = curve.low ? [curve.low, curve.high].map(unpack) : [];
  const banded = x
    .map((_, i) => i)
    .filter((i) => band.length && band.every((edge) => Number.isFinite(edge[i])));
  const outline = [...banded, ...banded.toReversed()];
  const shown = (name) => ({ name, yaxis, legendgroup: name, showlegend: inLegend });
  const hovertemplate = "%{y:.6~g}<br>%{x}<extra></extra>";
  const traces = [
    {
      ...shown("expected band"),
      mode: "none",
      fill: "toself",
      fillcolor: "#2563c922",
      hoverinfo: "skip",
      x: outline.map((i) => places[i]),
      y: outline.map((i, at) => band[+(at >= banded.length)][i]),
    },
    {
      ...shown("value"),
      x: places,
      y,
      hovertemplate,
      mode: x.length < 30 ? "lines+markers" : "lines",
      connectgaps: true,
      line: { color: curve.low ? BLUE : INK, width: 1.1 },
    },
    {
      ...shown("anomaly"),
      showlegend: !curve.low,
      hovertemplate,
      mode: "markers",
      marker: { color: RED, size: 5 },
      x: flagged.map((i) => places[i]),
      y: flagged.map((i) => y[i]),
    },
  ];
  function extent(from, to) {
    const [values, ...edges] = [y, ...band].map((each) =>
      each.filter((v, i) => Number.isFinite(v) && x[i] >= from && x[i] <= to).sort((a, b) => a - b),
    );
    if (!values.length) return [0, 1];
    // A young model's band is very wide and would flatten the values, so it gets limited room.
    const [least, most] = [values[0], values.at(-1)];
    const room = most - least || Infinity;
    const [floor = least, ceiling = most] = edges.map((edge) => edge[edge.length >> 1]);
    const low = Math.max(Math.min(least, floor), least - room);
    const high = Math.min(Math.max(most, ceiling), most + room);
    const margin = 0.08 * (high - low) || 1;
    return [low - margin, high + margin];
  }
  return { x, traces, extent };
}

let panels = [];
const fitted = (from, to) =>
  Object.fromEntries(
    panels.map(({ extent }, i) => [`yaxis${i ? i + 1 : ""}.range`, extent(from, to)]),
  );

function closeUp(x, [start, stop]) {
  const before = x.filter((at) => at < start).slice(-30)[0] ?? start;
  const after =
    x
      .filter((at) => at > start)
      .slice(0, 30)
      .at(-1) ?? stop;
  const margin = 0.15 * (stop - start) + 1;
  return [Math.min(before, start - margin), Math.max(after, stop + margin)];
}

async function showKey(index, span) {
  const key = report.keys[index];
  byId("key").selectedIndex = index;
  document.querySelector(".chosen")?.classList.remove("chosen");
  byId("series-note").textContent = [
    `${counted(key.events, "event")}, ${count(key.anomalies)} flagged.`,
    key.thinned ? "Thinned to the highs and lows, and in full around each listed alert." : "",
    "Drag to zoom.",
    report.keys.length < report.summary.keys
      ? `Only the ${count(report.keys.length)} worst keys are listed.`
      : "",
  ].join(" ");

  const curves = [{ ...key.score, name: "score" }, ...key.features];
  panels = curves.map((curve, i) =>
    panel(curve, `y${i ? i + 1 : ""}`, i === Math.min(1, curves.length - 1)),
  );
  const { x } = panels[0];
  const edge = 0.015 * (x.at(-1) - x[0]) + 1; // or the first and last marks are cut in half
  const range = span ? closeUp(x, span) : [x[0] - edge, x.at(-1) + edge];
  const labelled = unpack(key.labelled);
  const height = Math.max(PANEL_HEIGHT * curves.length, 480);
  const layout = {
    height: height + 70,
    margin: { l: 60, r: 10, t: 34, b: 36 },
    xaxis: { ...X_AXIS, range: range.map(onAxis), anchor: "free", position: 0 },
    yaxis99: { domain: [1 - 22 / height, 1 - 10 / height], visible: false, fixedrange: true },
    annotations: [],
    shapes: [
      ...key.spans,
      ...(span && !key.spans.some(([start]) => start === span[0]) ? [span] : []),
    ].map(([x0, x1], i) => ({
      type: "rect",
      x0: onAxis(x0),
      x1: onAxis(x1),
      y0: 0,
      y1: 1,
      yref: "paper",
      layer: "below",
      name: "incident",
      showlegend: !i,
      legendgroup: "incident",
      fillcolor: `${AMBER}1c`,
      line: { color: `${AMBER}70`, width: 1 },
    })),
  };
  curves.forEach(({ name }, i) => {
    const top = 1 - i / curves.length - 26 / height;
    const domain = [Math.max(0, 1 - (i + 1) / curves.length), top];
    layout[`yaxis${i ? i + 1 : ""}`] = {
      ...AXIS,
      domain,
      fixedrange: true,
      nticks: 4,
      range: panels[i].extent(...range),
    };
    layout.annotations.push({
      text: `<b>${plain(name)}</b>`,
      font: { color: INK },
      showarrow: false,
      bgcolor: "#ffffffcc",
      xref: "paper",
      yref: "paper",
      x: 0,
      y: top,
      xanchor: "left",
      yanchor: "bottom",
    });
  });
  const marks = {
    name: "labelled anomalous",
    mode: "markers",
    yaxis: "y99",
    x: labelled.map(onAxis),
    y: labelled.map(() => 0),
    hoverinfo: "x+name",
    marker: { color: GREEN, symbol: "square", size: 5 },
  };
  await plot("series", [...panels.flatMap(({ traces }) => traces), marks], layout);
}

async function showSeries({ keys }) {
  for (const { name, incidents } of keys) {
    byId("key").append(new Option(`${keyName(name)} (${counted(incidents, "incident")})`));
  }
  byId("key").onchange = byId("whole").onclick = () => showKey(byId("key").selectedIndex);
  await showKey(0);
  // One spike would flatten the rest of a curve, so each panel follows what is in view.
  byId("series").on("plotly_relayout", (change) => {
    if (!Object.keys(change).some((name) => name.startsWith("xaxis"))) return;
    Plotly.relayout("series", fitted(...byId("series").layout.xaxis.range.map(offAxis)));
  });
}
