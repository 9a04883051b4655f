// Text from the feed reaches the page only as text nodes.

import { drawClusters, drawRates, drawSeries } from "./charts.js";

const REFRESH = 1000; // milliseconds
const $ = (id) => document.getElementById(id);
const count = (number) => Math.round(number).toLocaleString("en");
const words = (name) => name.replaceAll("_", " ");
const keyName = (key) => key ?? "(no key)";
const moment = (time) => time?.slice(0, 19).replace("T", " ") ?? "";

// What the key panel shows: {key, feature}, and if an incident was chosen its id and serial.
// `aimed` is set once the cluster chart has been turned to that feature.
let choice = null;
let overview = null;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Options are replaced only when they change, or an open menu would close at every refresh.
function offer(select, names, preferred = 0) {
  const listed = JSON.stringify(names);
  if (select.dataset.listed === listed) return;
  select.dataset.listed = listed;
  select.replaceChildren(...names.map((name) => new Option(name, name)));
  select.selectedIndex = Math.min(preferred, names.length - 1);
}

async function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const response = await fetch(`${path}?${new URLSearchParams(given)}`);
  if (!response.ok) throw new Error(response.status === 503 ? "busy" : "disconnected");
  return response.json();
}

// Enough digits to tell the value from its band, however narrow that is.
function figure(value, { low, high }) {
  if (typeof value !== "number") return value ?? "missing";
  const finer = high > low ? Math.log10(Math.abs(value) / (high - low)) : 3;
  const digits = Math.min(15, Math.max(4, Math.ceil(finer) + 2));
  return String(Number(value.toPrecision(digits)));
}

function why({ reason, feature, kind }) {
  const line = (name, value, remark, share = "") =>
    element(
      "span",
      "why",
      element("span", "name", name),
      element("b", "name", value),
      element("span", "quiet", remark),
      element("span", "quiet", share),
    );
  if (kind === "silent") return [line("stopped reporting", "", "")];
  if (!reason?.features.length) return feature ? [line(feature, "", "")] : [];
  const [top, ...others] = reason.features;
  const normal = reason.population ? "normal for all keys" : "normal";
  return [top, ...others.filter(({ share }) => share >= 0.2)].map((part) => {
    const value = figure(part.actual, part);
    if (kind === "stuck") return line(part.feature, value, "no longer changes");
    const band = `${normal} ${figure(part.low, part)} to ${figure(part.high, part)}`;
    const share = `${Math.round(100 * part.share)}%`;
    return line(part.feature, value, part.low == null ? "new or rare" : band, share);
  });
}

function incidentRow({ incident, serial }) {
  const { id, key, kind, severity, outcome, peak, feature } = incident;
  const heading = element(
    "span",
    "",
    element("b", "name", keyName(key)),
    element("span", `badge ${outcome ? "" : severity}`, words(kind)),
    element("span", "quiet", outcome && outcome !== "recovered" ? outcome : ""),
    element("span", "quiet", moment(incident.opened).slice(5)),
  );
  const row = element("button", "incident", heading, ...why(incident));
  row.title = `${severity}, peak score ${peak.toFixed(1)}, ${count(incident.anomalies)} anomalies`;
  row.ariaCurrent = id === choice?.id;
  row.onclick = () => choose({ key, feature, id, serial });
  return row;
}

function showIncidents() {
  for (const list of ["open", "closed"]) {
    const rows = overview[list].map(incidentRow);
    $(list).replaceChildren(...(rows.length ? rows : [element("p", "quiet", "None.")]));
  }
  const more = overview.open_count > overview.open.length;
  $("open-note").textContent = more ? `(the worst ${overview.open.length})` : "";
}

function showOverview() {
  const { events, anomalies, rejects, rates, keys, time } = overview;
  const statuses = Object.entries(keys).filter(([, number]) => number);
  const fleet = statuses.reduce((sum, [, number]) => sum + number, 0);
  const texts = {
    clock: time ? `Latest event ${moment(time)} UTC` : "",
    rate: rates.length ? count(rates.at(-1)) : "–",
    events: count(events),
    flagged: `${count(anomalies)} anomalies · ${count(rejects)} rejected`,
    keys: count(fleet),
    "keys-word": fleet === 1 ? "key" : "keys",
    "open-count": count(overview.open_count),
    opened: `${count(overview.incidents)} opened in this run`,
  };
  for (const [id, text] of Object.entries(texts)) $(id).textContent = text;
  $("fleet").replaceChildren(
    ...statuses.map(([status, number]) => element("span", status, `${count(number)} ${status}`)),
  );
  $("fleet-bar").replaceChildren();
  for (const [status, number] of statuses) {
    $("fleet-bar").appendChild(element("span", status)).style.flexGrow = number;
  }
  drawRates($("rates"), rates);
  if (document.activeElement !== $("search")) {
    offer($("some-keys"), overview.some_keys.filter((key) => key !== null));
  }
  // Rows hold still under the pointer and the keyboard's focus, so that one can be chosen.
  if (!$("incidents").querySelector(".incident:hover, :focus-visible")) showIncidents();
}

function problem(events, model) {
  if (!events) return model ? "No recent events of this key. New ones will show." : "No such key.";
  const gone = choice.serial != null && choice.serial < events.serials[0];
  return gone ? "The events of that incident are no longer held. These came later." : "";
}

function showKey({ features, shown, incidents, model, events }) {
  const names = shown.map((column) => features[column]);
  $("key-name").textContent = keyName(choice.key);
  showBadge($("key-status"), model?.status);
  $("key-note").textContent = model ? `${count(model.events)} events` : "";
  $("key-problem").textContent = problem(events, model);
  $("key-problem").hidden = !$("key-problem").textContent;
  $("latest").hidden = choice.serial == null;
  $("feature").hidden = features.length === shown.length;
  offer($("feature"), ["More features…", ...features]);
  $("cluster-panel").hidden = !model?.weights.some((weight) => weight > 0);
  $("axes").hidden = names.length < 2;
  offer($("x"), names, 1);
  offer($("y"), names, 0);
  const cause = choice.aimed ? -1 : names.indexOf(choice.feature);
  if (cause >= 0) {
    $("y").selectedIndex = cause;
    $("x").selectedIndex = (cause + 1) % names.length;
  }
  choice.aimed = true;

  const figures = $("series").children;
  const wanted = events ? names.length : 0;
  while (figures.length > wanted) {
    Plotly.purge(figures[wanted].lastChild);
    figures[wanted].remove();
  }
  while (figures.length < wanted) {
    $("series").append(element("figure", "", element("h4", ""), element("div", "")));
  }
  [...figures].forEach(({ firstChild: title }, column) => {
    title.textContent = names[column];
    title.className = names[column] === choice.feature ? "cause" : "";
  });
  [...figures].forEach((each, column) => drawSeries(each.lastChild, events, column, incidents));
  if (!$("cluster-panel").hidden) {
    drawClusters($("clusters"), events, model, $("x").selectedIndex, $("y").selectedIndex);
  }
}

function showBadge(badge, state) {
  Object.assign(badge, { textContent: state, className: `badge ${state}`, hidden: !state });
}

async function refreshKey() {
  const asked = choice;
  const { key, feature, serial } = asked;
  const facts = await get("api/key", { key, feature, around: serial });
  if (asked === choice) showKey(facts);
}

function showFailure(error) {
  showBadge($("connection"), error.message === "busy" ? "busy" : "disconnected");
  if (!/busy|disconnected|fetch|load/i.test(error.message)) console.error(error);
}

function choose(next) {
  choice = next;
  if (overview) showIncidents();
  refreshKey().catch(showFailure);
}

async function refresh() {
  try {
    if (!document.hidden) {
      overview = await get("api/overview");
      showBadge($("connection"), "live");
      showOverview();
      const keys = [...overview.open.map(({ incident }) => incident.key), ...overview.some_keys];
      if (keys.length) choice ??= { key: keys[0] };
      if (choice) await refreshKey();
    }
  } catch (error) {
    showFailure(error);
  }
  setTimeout(refresh, REFRESH);
}

$("search").onchange = ({ target }) => {
  if (target.value) choose({ key: target.value });
  target.value = "";
};
$("latest").onclick = () => choose({ key: choice.key, feature: choice.feature });
$("feature").onchange = ({ target }) => {
  choose({ ...choice, feature: target.value, aimed: false });
  target.selectedIndex = 0;
};
$("x").onchange = $("y").onchange = () => choose(choice);
refresh();
