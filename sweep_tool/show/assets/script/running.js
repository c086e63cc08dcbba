// The runs that are going on: how far each is, where it is heading, and the curve that was expected of it.
const MAX_EXPECTED = 6; // curves; more bands would hide the runs

function buildRunning() {
  $("running-section").hidden = !data.running.length;
  const rowOf = new Map(rows.map((row) => [row.get("run_id"), row]));
  const lines = data.running.map((run) => ["", run.how_far, run.track_text, run.forecast_text, run.time_text, rowOf.has(run.id) ? describe(rowOf.get(run.id), data.keys) : ""]);
  fillTable($("running"), ["run", "progress", "track", `final ${metric ?? "loss"}`, "time", "settings"], lines).forEach((line, index) => {
    linkToRun(line.cells[0], data.running[index].id);
    if (data.running[index].track === "off") line.cells[2].className = "failed long";
  });
}

function expectedTraces(groups) {
  const ids = new Set(groups.flatMap((group) => group.rows.map((row) => row.get("run_id"))));
  const drawn = data.running.filter(({ id, expected }) => ids.has(id) && expected?.signal === view.curve).slice(0, MAX_EXPECTED);
  return drawn.flatMap(({ expected }, index) => {
    const [band, line] = banded(expected.steps, expected, "expected", colour("quiet"));
    return [band, { ...line, showlegend: index === 0, legendrank: 2000, line: { ...line.line, width: 1, dash: "dash" } }];
  });
}
