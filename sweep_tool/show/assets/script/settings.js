// The metric against one parameter. A line joins settings that differ in nothing else.

// Sort settings into lines, each in the order of the parameter on the x axis.
function linesOf(settings, place) {
  const others = data.keys.filter((name) => name !== view.against);
  const lines = Map.groupBy(settings, ({ row }) => JSON.stringify(others.map((name) => row.get(name))));
  const x = ({ row }) => place(row.get(view.against));
  return [...lines.values()].map((line) => line.toSorted((a, b) => x(a) - x(b)));
}

// A setting is drawn if the filter keeps any of its runs.
function drawSettings(byColour) {
  const overSeeds = { name: "mean over seeds", colour: palette("distinct")[0], rows: byColour.flatMap((group) => group.rows) };
  const groups = isSeed(view.colour) ? [overSeeds] : byColour;
  const groupOf = new Map(groups.flatMap((group) => group.rows.map((row) => [row, group])));
  const isDrawn = (row) => groupOf.has(row) && row.get("state") === "done" && !row.get("held");
  const settings = data.means.map((each) => ({ ...each, row: each.places.map((place) => rows[place]).find(isDrawn) })).filter(({ row }) => row);
  const { axis: xaxis, place } = parameterAxis(view.against, distinct(view.against, settings.map(({ row }) => row)));
  const traces = [...Map.groupBy(settings, ({ row }) => groupOf.get(row))].map(([group, own]) => {
    const points = linesOf(own, place).flatMap((line) => [...line, null]); // null breaks the line
    const each = (read) => points.map((point) => point && read(point));
    return {
      x: each(({ row }) => place(row.get(view.against))),
      y: each(({ mean }) => mean),
      error_y: { array: each(({ deviation }) => deviation), visible: own.some(({ seeds }) => seeds > 1), thickness: 1, width: 2 },
      text: each(({ row, seeds }) => [...hoverLines(row, data.keys), `mean of ${plural(seeds, "seed")}`].join("<br>")),
      name: group.name,
      legendrank: groups.indexOf(group),
      mode: "lines+markers",
      line: { color: group.colour, width: 1 },
      marker: { size: 5 },
      opacity: 0.8,
      hovertemplate: "%{text}: %{y}<extra></extra>",
    };
  });
  plot($("settings"), "results", traces, { xaxis, yaxis: axis(metric), legendTitle: isSeed(view.colour) ? "" : view.colour, axes: view.against });
}
