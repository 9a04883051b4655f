// The summary, the incident list and the figures against labels. Draws the page when loaded.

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
  const bars = (name, y, color, yaxis) => ({
    type: "bar",
    name,
    x: timeline.x.map(onAxis),
    y,
    yaxis,
    marker: { color },
  });
  const side = (domain, y) => ({
    ...AXIS,
    domain,
    fixedrange: true,
    tickvals: [0, Math.max(1, ...y)],
  });
  plot(
    "timeline",
    [
      bars("anomalies", timeline.anomalies, "#8fb0e6", "y2"),
      bars("incidents opened", timeline.incidents, AMBER, "y"),
    ],
    {
      height: 200,
      xaxis: { ...X_AXIS, ticklabelstandoff: 8 },
      yaxis: side([0, 0.36], timeline.incidents),
      yaxis2: side([0.52, 1], timeline.anomalies),
    },
  );
}

function explanation({ reason, kind, feature }) {
  if (kind === "silent") return ["The key stopped reporting."];
  if (kind === "stuck") return [`${feature ?? "A feature"} froze on one value.`];
  const lines = (reason?.features ?? []).map(({ feature, actual, expected, low, high }) => {
    if (expected === null) return `${feature} ${JSON.stringify(actual)} is unusual`;
    const digits = Math.min(
      15,
      Math.max(4, 2 + Math.ceil(Math.log10(Math.abs(high) / (high - low)) || 0)),
    );
    const [value, from, to] = [actual, low, high].map((each) => number(each, digits));
    return `${feature} ${value}, normal ${from} to ${to}`;
  });
  return reason?.population ? [...lines, "A new key, judged against the others."] : lines;
}

function showIncidents({ incidents, summary }) {
  const listed =
    incidents.length < summary.incidents
      ? `The worst ${incidents.length} of ${count(summary.incidents)}. `
      : "";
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
    const button = element(
      "button",
      "",
      element(
        "div",
        "bar",
        element("b", "", keyName(key)),
        ...tags.map((tag) => element("span", `tag ${tag}`, tag)),
      ),
      element("div", "note", facts.join(" · ")),
      ...explanation(incident).map((line) => element("div", "", line)),
    );
    button.onclick = () => {
      showKey(
        report.keys.findIndex(({ name }) => name === key),
        span,
      );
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

function showEvaluation({ evaluation: scores, curve }) {
  byId("evaluation").hidden = false;
  const delay =
    scores.delay_seconds === null ? number(scores.delay_events) : duration(scores.delay_seconds);
  showFigures("scores", [
    ["precision", percent(scores.precision)],
    ["recall", percent(scores.recall)],
    ["F1", number(scores.f1, 3)],
    ["average precision", number(scores.average_precision, 3)],
    ["ROC AUC", number(scores.roc_auc, 3)],
    ["false alarm rate", percent(scores.false_alarm_rate)],
    [`of ${counted(scores.episodes, "episode")} caught`, count(scores.incidents_caught)],
    [report.timed ? "median delay" : "median delay in events", delay],
    report.summary.days >= 1
      ? ["false incidents a day", number(scores.false_incidents_per_day, 3)]
      : ["false incidents", count(scores.false_incidents)],
  ]);
  if (!curve) return;
  const [precision, recall, least] = curve;
  const unit = { range: [-0.02, 1.04], tickformat: ".0%" };
  plot(
    "precision-recall",
    [
      {
        name: "precision and recall by score",
        x: recall,
        y: precision,
        customdata: least,
        mode: recall.length < 20 ? "lines+markers" : "lines",
        line: { color: BLUE },
        hovertemplate:
          "score from %{customdata:.3~g}<br>precision %{y:.1%}, recall %{x:.1%}<extra></extra>",
      },
      {
        name: "these settings",
        x: [scores.recall],
        y: [scores.precision],
        mode: "markers",
        marker: { color: RED, size: 11 },
      },
    ],
    { height: 340, xaxis: titled("recall", unit), yaxis: titled("precision", unit) },
  );
}

showSummary(report);
showIncidents(report);
if (report.evaluation) showEvaluation(report);
if (report.clusters) showClusters(report.clusters);
showSeries(report).then(() => document.body.classList.add("ready"));
