// The report's data, and the formats and chart defaults that its parts share.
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
  const units = [
    ["days", 86400],
    ["h", 3600],
    ["min", 60],
  ];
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
  const options = {
    responsive: true,
    displayModeBar: false,
    showTips: false,
    doubleClick: "autosize",
  };
  // plotly writes into the layout that it is given, and ours share parts.
  return Plotly.react(id, traces, structuredClone({ ...common, ...layout }), options);
}

const titled = (text, more) => ({ ...AXIS, title: { text: plain(text) }, ...more });

function showFigures(id, figures) {
  for (const [name, value] of figures) {
    byId(id).append(element("div", "", element("b", "", value), element("span", "", name)));
  }
}
