"use strict";

const report = JSON.parse(document.getElementById("content").textContent);
const [BLUE, RED, AMBER, GREEN, INK] = ["#2563c9", "#d43a3a", "#e9a93a", "#23914c", "#1c2733"];
const PALETTE = [BLUE, "#e08a1e", GREEN, "#8a56c9", "#16a3b0", "#c9569b", "#8c7a2b", "#627081"];
const AXIS = { gridcolor: "#edf0f4", zeroline: false, automargin: true, exponentformat: "SI" };
const X_AXIS = report.timed ? { ...AXIS, type: "date" } : { ...AXIS, title: { text: "row" } };
const PANEL_HEIGHT = 125;

// Text from the data reaches the page only as text nodes, and reaches plotly only through `plain`.
const byId = (id) => document.getElementById(id);
const plain = (text) =>
  text.slice(0, 80).replace(/[&<>]/g, (c) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[c]);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const count = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => (share === null ? "–" : `${number(100 * share, 3)}%`);
const keyName = (key) => key ?? (report.summary.keys > 1 ? "(no key)" : "all events");

function number(value, digits = 4) {
  if (value === null) return "–";
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e15)) return value.toExponential(digits - 1);
  const maximumSignificantDigits = Math.max(digits, Math.ceil(Math.log10(size)));
  return value.toLocaleString("en", { maximumSignificantDigits });
}

// Times go to plotly and come back as text, since it would show a number in the reader's own zone.
const onAxis = (x) => (report.timed ? new Date(x).toISOString().slice(0, -1) : x);
const offAxis = (x) => (report.timed ? Date.parse(`${x.replace(" ", "T")}Z`) : x);

function duration(seconds) {
  const units = [["days", 86400], ["h", 3600], ["min", 60]];
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${number(seconds / size, 3)} ${unit}`;
}

function unpack({ kind, data }) {
  const bytes = Uint8Array.from(atob(data), (c) => c.charCodeAt(0));
  return Array.from(new (kind === "f4" ? Float32Array : Float64Array)(bytes.buffer));
}

function plot(id, traces, layout) {
  const common = {
    font: { family: "system-ui, sans-serif", size: 12, color: "#627081" },
    margin: { l: 50, r: 10, t: 34, b: 30 },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    hovermode: "closest",
  };
  const options = { responsive: true, displayModeBar: false, showTips: false };
  // plotly writes into the layout that it is given, and ours share parts.
  return Plotly.react(id, traces, structuredClone({ ...common, ...layout }), options);
}

const titled = (text, more) => ({ ...AXIS, title: { text: plain(text) }, ...more });

function showFigures(id, figures) {
  for (const [name, value] of figures) {
    byId(id).append(element("div", "", element("b", "", value), element("span", "", name)));
  }
}

function showSummary({ summary, settings, timeline }) {
  document.title = `${summary.source} · ${document.title}`;
  byId("source").textContent = summary.source;
  const given = Object.entries({ method: summary.method, ...settings });
  byId("about").textContent = [
    ...given.map(([name, value]) => `${name} = ${JSON.stringify(value)}`),
    `${count(summary.warming)} events in warm-up`,
    `${counted(summary.rejected, "record")} rejected`,
    ...(report.timed ? ["times in UTC"] : []),
  ].join(" · ");
  const days = summary.days;
  showFigures("figures", [
    ["events", count(summary.events)],
    [summary.keys === 1 ? "key" : "keys", count(summary.keys)],
    ...(days ? [["of history", duration(days * 86400)]] : []),
    [`anomalies (${percent(summary.anomalies / summary.events)})`, count(summary.anomalies)],
    [summary.incidents === 1 ? "incident" : "incidents", count(summary.incidents)],
    ...(days >= 1 ? [["incidents a day", number(summary.incidents / days, 3)]] : []),
  ]);
  const bars = (name, y, color, yaxis) => ({ type: "bar", name, x: timeline.x.map(onAxis), y, yaxis, marker: { color } });
  const side = (domain, y) => ({ ...AXIS, domain, fixedrange: true, tickvals: [0, Math.max(1, ...y)] });
  plot("timeline", [
    bars("anomalies", timeline.anomalies, "#8fb0e6", "y2"),
    bars("incidents opened", timeline.incidents, AMBER, "y"),
  ], {
    height: 200,
    xaxis: X_AXIS,
    yaxis: side([0, 0.36], timeline.incidents),
    yaxis2: side([0.52, 1], timeline.anomalies),
  });
}

function explanation({ reason, kind, feature }) {
  if (kind === "silent") return ["The key stopped reporting."];
  if (kind === "stuck") return [`${feature ?? "A feature"} froze on one value.`];
  const lines = (reason?.features ?? []).map(({ feature, actual, expected, low, high }) => {
    if (expected === null) return `${feature} ${JSON.stringify(actual)}`;
    const digits = Math.min(15, Math.max(4, 2 + Math.ceil(Math.log10(Math.abs(high) / (high - low)) || 0)));
    const [value, from, to] = [actual, low, high].map((each) => number(each, digits));
    return `${feature} ${value}, normal ${from} to ${to}`;
  });
  return reason?.population ? [...lines, "A new key, judged against the others."] : lines;
}

function showIncidents({ incidents, summary }) {
  const listed = incidents.length < summary.incidents ? `The worst ${incidents.length} of ${count(summary.incidents)}. ` : "";
  byId("incidents-note").textContent = incidents.length
    ? `${listed}Choose one to see it up close.`
    : "No incident opened in this replay.";
  byId("filter").hidden = !incidents.length;
  for (const incident of incidents) {
    const { key, kind, severity, verdict, span, outcome } = incident;
    const tags = [severity, ...(verdict && verdict !== "unlabelled" ? [verdict] : [])];
    const facts = [
      report.timed ? onAxis(span[0]).slice(0, 19).replace("T", " ") : `row ${count(incident.row)}`,
      kind.replaceAll("_", " "),
      `peak ${number(incident.peak, 3)}`,
      outcome,
    ];
    const button = element("button", "",
      element("div", "bar", element("b", "", keyName(key)), ...tags.map((tag) => element("span", `tag ${tag}`, tag))),
      element("div", "note", facts.join(" · ")),
      ...explanation(incident).map((line) => element("div", "", line)));
    button.onclick = () => {
      showKey(report.keys.findIndex(({ name }) => name === key), span);
      button.classList.add("chosen");
    };
    byId("incidents").append(element("li", "", button));
  }
  byId("filter").oninput = ({ target }) => {
    for (const item of byId("incidents").children) {
      item.hidden = !item.textContent.toLowerCase().includes(target.value.toLowerCase());
    }
  };
}

// The traces of one panel, and the least and greatest value that it shows between two x.
function panel(curve, yaxis, inLegend) {
  const [x, y, flagged] = [curve.x, curve.y, curve.flagged].map(unpack);
  const places = x.map(onAxis);
  const band = curve.low ? [curve.low, curve.high].map(unpack) : [];
  const banded = x.map((_, i) => i).filter((i) => band.length && band.every((edge) => Number.isFinite(edge[i])));
  const outline = [...banded, ...banded.toReversed()];
  const shown = (name) => ({ name, yaxis, legendgroup: name, showlegend: inLegend });
  const hovertemplate = "%{y:.6~g}<br>%{x}<extra></extra>";
  const traces = [
    {
      ...shown("expected band"), mode: "none", fill: "toself", fillcolor: "#2563c922", hoverinfo: "skip",
      x: outline.map((i) => places[i]), y: outline.map((i, at) => band[+(at >= banded.length)][i]),
    },
    {
      ...shown("value"), x: places, y, hovertemplate, mode: x.length < 30 ? "lines+markers" : "lines",
      connectgaps: true, line: { color: curve.low ? BLUE : INK, width: 1.1 },
    },
    {
      ...shown("anomaly"), hovertemplate, mode: "markers", marker: { color: RED, size: 5 },
      x: flagged.map((i) => places[i]), y: flagged.map((i) => y[i]),
    },
  ];
  function extent(from, to) {
    const [values, ...edges] = [y, ...band].map((each) =>
      each.filter((v, i) => Number.isFinite(v) && x[i] >= from && x[i] <= to).sort((a, b) => a - b));
    // A young model's band is very wide and would flatten the values, so only its middle must fit.
    const seen = [...values, ...edges.flatMap((edge) => edge.slice(edge.length / 2).slice(0, 1))];
    if (!seen.length) return [0, 1];
    const [low, high] = [Math.min, Math.max].map((pick) => seen.reduce((a, b) => pick(a, b)));
    const margin = 0.08 * (high - low) || 1;
    return [low - margin, high + margin];
  }
  return { x, traces, extent };
}

let panels = [];
const fitted = (from, to) =>
  Object.fromEntries(panels.map(({ extent }, i) => [`yaxis${i ? i + 1 : ""}.range`, extent(from, to)]));

function closeUp(x, [start, stop]) {
  const before = x.filter((at) => at < start).slice(-30)[0] ?? start;
  const after = x.filter((at) => at > start).slice(0, 30).at(-1) ?? stop;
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
    report.keys.length < report.summary.keys ? `The ${count(report.keys.length)} worst keys are on offer.` : "",
  ].join(" ");

  const curves = [{ ...key.score, name: "score" }, ...key.features];
  panels = curves.map((curve, i) => panel(curve, `y${i ? i + 1 : ""}`, i === Math.min(1, curves.length - 1)));
  const { x } = panels[0];
  const range = span ? closeUp(x, span) : [x[0] - 1, x.at(-1) + 1];
  const labelled = unpack(key.labelled);
  const height = Math.max(PANEL_HEIGHT * curves.length, 480);
  const layout = {
    height: height + 70,
    margin: { l: 60, r: 10, t: 34, b: 36 },
    xaxis: { ...X_AXIS, range: range.map(onAxis), anchor: "free", position: 0 },
    yaxis99: { domain: [1 - 22 / height, 1 - 10 / height], visible: false, fixedrange: true },
    annotations: [],
    shapes: [...key.spans, ...(span && !key.spans.some(([start]) => start === span[0]) ? [span] : [])].map(([x0, x1], i) => ({
      type: "rect", x0: onAxis(x0), x1: onAxis(x1), y0: 0, y1: 1, yref: "paper", layer: "below", name: "incident",
      showlegend: !i, legendgroup: "incident", fillcolor: `${AMBER}2a`, line: { color: `${AMBER}70`, width: 1 },
    })),
  };
  curves.forEach(({ name }, i) => {
    const top = 1 - i / curves.length - 26 / height;
    const domain = [Math.max(0, 1 - (i + 1) / curves.length), top];
    layout[`yaxis${i ? i + 1 : ""}`] = { ...AXIS, domain, fixedrange: true, nticks: 4, range: panels[i].extent(...range) };
    layout.annotations.push({
      text: `<b>${plain(name)}</b>`, font: { color: INK }, showarrow: false, bgcolor: "#ffffffcc",
      xref: "paper", yref: "paper", x: 0, y: top, xanchor: "left", yanchor: "bottom",
    });
  });
  const marks = {
    name: "labelled anomalous", mode: "markers", yaxis: "y99", x: labelled.map(onAxis), y: labelled.map(() => 0),
    hoverinfo: "x+name", marker: { color: GREEN, symbol: "square", size: 5 },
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

function showEvaluation({ evaluation: scores, curve }) {
  byId("evaluation").hidden = false;
  const delay = scores.delay_seconds === null ? number(scores.delay_events) : duration(scores.delay_seconds);
  showFigures("scores", [
    ["precision", percent(scores.precision)],
    ["recall", percent(scores.recall)],
    ["F1", number(scores.f1, 3)],
    ["average precision", number(scores.average_precision, 3)],
    ["ROC AUC", number(scores.roc_auc, 3)],
    ["false alarm rate", percent(scores.false_alarm_rate)],
    ["episodes caught", `${count(scores.incidents_caught)} of ${count(scores.episodes)}`],
    [report.timed ? "median delay" : "median delay in events", delay],
    report.summary.days >= 1
      ? ["false incidents a day", number(scores.false_incidents_per_day, 3)]
      : ["false incidents", count(scores.false_incidents)],
  ]);
  if (!curve) return;
  const [precision, recall, least] = curve;
  const unit = { range: [-0.02, 1.04], tickformat: ".0%" };
  plot("precision-recall", [
    {
      name: "precision and recall by score", x: recall, y: precision, customdata: least,
      mode: recall.length < 20 ? "lines+markers" : "lines", line: { color: BLUE },
      hovertemplate: "score from %{customdata:.3~g}<br>precision %{y:.1%}, recall %{x:.1%}<extra></extra>",
    },
    { name: "these settings", x: [scores.recall], y: [scores.precision], mode: "markers", marker: { color: RED, size: 11 } },
  ], { height: 340, xaxis: titled("recall", unit), yaxis: titled("precision", unit) });
}

function showClusters({ events, features, clusters, purity, candidates, axes, centres, ...points }) {
  byId("clustering").hidden = false;
  const outliers = clusters.reduce((sum, cluster) => sum + cluster.outliers, 0);
  const which = events < report.summary.events ? `a sample of ${count(events)}` : `all ${count(events)}`;
  byId("clusters-note").textContent =
    `Batch KMeans on ${which} events, regardless of key and order: ${counted(clusters.length, "cluster")}` +
    ` and ${counted(outliers, "outlier")}${purity === null ? "" : `, with a purity of ${percent(purity)}`}.`;
  const colour = (i) => PALETTE[i % PALETTE.length];
  const dots = ([x, y], more) => ({ mode: "markers", x: unpack(x), y: unpack(y), ...more });
  plot("scatter", [
    ...points.inliers.map((xy, i) => dots(xy, {
      name: `cluster ${i}`, showlegend: false, hoverinfo: "name", marker: { color: colour(i), size: 5, opacity: 0.45 },
    })),
    dots(points.outliers, {
      name: "outliers", customdata: points.outlier_rows, hovertemplate: "row %{customdata}<extra></extra>",
      marker: { color: RED, symbol: "x-thin", size: 6, line: { color: RED, width: 1.3 } },
    }),
    {
      name: "centroids", x: centres[0], y: centres[1], mode: "markers+text", text: clusters.map((_, i) => `${i}`),
      textfont: { color: INK }, marker: { color: "white", size: 19, line: { color: INK, width: 1.5 } },
    },
  ], { height: 460, xaxis: titled(axes[0]), yaxis: titled(axes[1]) });

  const k = candidates.map((candidate) => candidate.k);
  for (const [id, field, title] of [["elbow", "inertia", "inertia (elbow)"], ["silhouette", "silhouette", "silhouette"]]) {
    const chosen = (yes, no) => k.map((each) => (each === clusters.length ? yes : no));
    plot(id, [{
      x: k, y: candidates.map((candidate) => candidate[field]), mode: "lines+markers", hoverinfo: "x+y",
      line: { color: BLUE }, marker: { color: chosen(RED, BLUE), size: chosen(11, 6), opacity: 1 },
    }], { height: 230, xaxis: titled("clusters", { tickformat: "d", dtick: Math.ceil(k.length / 12) }), yaxis: titled(title, { rangemode: "tozero" }) });
  }

  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const labelled = (...cells) => (purity === null ? [] : cells);
  byId("clusters").append(row("th", ["cluster", "events", "share", "outliers", ...labelled("label", "purity"), ...features]));
  clusters.forEach((cluster, i) => {
    const name = element("b", "", `● ${i}`);
    name.style.color = colour(i);
    byId("clusters").append(row("td", [
      name, count(cluster.count), percent(cluster.share), count(cluster.outliers),
      ...labelled(cluster.label ?? "–", percent(cluster.purity)), ...cluster.centre.map((value) => number(value)),
    ]));
  });
}

showSummary(report);
showIncidents(report);
if (report.evaluation) showEvaluation(report);
if (report.clusters) showClusters(report.clusters);
showSeries(report).then(() => document.body.classList.add("ready"));
