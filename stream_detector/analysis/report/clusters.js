// The batch clusters: scatter, elbow and silhouette curves, and their table.

function showClusters({
  events,
  features,
  clusters,
  purity,
  candidates,
  axes,
  centres,
  ...points
}) {
  byId("clustering").hidden = false;
  const outliers = clusters.reduce((sum, cluster) => sum + cluster.outliers, 0);
  const which =
    events < report.summary.events ? `a sample of ${count(events)}` : `all ${count(events)}`;
  byId("clusters-note").textContent =
    `Batch KMeans on ${which} events, regardless of key and order: ${counted(clusters.length, "cluster")}` +
    ` and ${counted(outliers, "outlier")}${purity === null ? "" : `, with a purity of ${percent(purity)}`}.`;
  // One wild outlier would shrink the clusters to a dot, so the first view may leave some out.
  const ranges = [0, 1].map((axis) => {
    const near = [...points.inliers.flatMap((xy) => unpack(xy[axis])), ...centres[axis]];
    const [low, high] = [Math.min(...near), Math.max(...near)];
    const far = unpack(points.outliers[axis]);
    const seen = far.filter(
      (value) => value >= low - 5 * (high - low) && value <= high + 5 * (high - low),
    );
    if (seen.length === far.length || low === high) return {};
    const margin = 0.05 * (high - low);
    return { range: [Math.min(low, ...seen) - margin, Math.max(high, ...seen) + margin] };
  });
  if (ranges.some(({ range }) => range))
    byId("clusters-note").append(" Some lie out of view; double-click to see all.");
  const colour = (i) => PALETTE[i % PALETTE.length];
  const dots = ([x, y], more) => ({ mode: "markers", x: unpack(x), y: unpack(y), ...more });
  plot(
    "scatter",
    [
      ...points.inliers.map((xy, i) =>
        dots(xy, {
          name: `cluster ${i}`,
          showlegend: false,
          hoverinfo: "name",
          marker: { color: colour(i), size: 5, opacity: 0.45 },
        }),
      ),
      dots(points.outliers, {
        name: "outliers",
        customdata: points.outlier_rows,
        hovertemplate: "row %{customdata}<extra></extra>",
        marker: { color: RED, symbol: "x-thin", size: 6, line: { color: RED, width: 1.3 } },
      }),
      {
        name: "centroids",
        x: centres[0],
        y: centres[1],
        mode: "markers+text",
        text: clusters.map((_, i) => `${i}`),
        textfont: { color: INK },
        marker: { color: "white", size: 19, line: { color: INK, width: 1.5 } },
      },
    ],
    { height: 460, xaxis: titled(axes[0], ranges[0]), yaxis: titled(axes[1], ranges[1]) },
  );

  const k = candidates.map((candidate) => candidate.k);
  for (const [id, field, title] of [
    ["elbow", "inertia", "inertia (elbow)"],
    ["silhouette", "silhouette", "silhouette"],
  ]) {
    const chosen = (yes, no) => k.map((each) => (each === clusters.length ? yes : no));
    plot(
      id,
      [
        {
          x: k,
          y: candidates.map((candidate) => candidate[field]),
          mode: "lines+markers",
          hoverinfo: "x+y",
          line: { color: BLUE },
          marker: { color: chosen(RED, BLUE), size: chosen(11, 6), opacity: 1 },
        },
      ],
      {
        height: 230,
        xaxis: titled("clusters", { tickformat: "d", dtick: Math.ceil(k.length / 12) }),
        yaxis: titled(title, { rangemode: "tozero" }),
      },
    );
  }

  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const labelled = (...cells) => (purity === null ? [] : cells);
  byId("clusters").append(
    row("th", [
      "cluster",
      "events",
      "share",
      "outliers",
      ...labelled("label", "purity"),
      ...features,
    ]),
  );
  clusters.forEach((cluster, i) => {
    const name = element("b", "", `● ${i}`);
    name.style.color = colour(i);
    byId("clusters").append(
      row("td", [
        name,
        count(cluster.count),
        percent(cluster.share),
        count(cluster.outliers),
        ...labelled(cluster.label ?? "–", percent(cluster.purity)),
        ...cluster.centre.map((value) => number(value)),
      ]),
    );
  });
}
