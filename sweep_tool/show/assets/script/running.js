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

const runsShown = (groups) => {
  const ids = new Set(groups.flatMap((group) => group.rows.map((row) => row.get("run_id"))));
  return data.running.filter(({ id }) => ids.has(id));
};

// A run that is off track has a colour of its own, which its expected curve shares.
const offTrackColour = (index) => colour(["failed", "diverged", "interrupted", "cancelled"][index % 4]);

function expectedTraces(groups) {
  const shown = runsShown(groups); // those that are off track come first
  const drawn = shown.filter(({ expected }) => expected?.signal === view.curve).slice(0, MAX_EXPECTED);
  return drawn.flatMap((run) => {
    const isOff = run.track === "off";
    const name = isOff ? `expected of ${shortId(run.id)}` : "expected";
    const [band, line] = banded(run.expected.steps, run.expected, name, isOff ? offTrackColour(shown.indexOf(run)) : colour("quiet"));
    const showlegend = isOff || run === drawn.find(({ track }) => track !== "off");
    return [band, { ...line, showlegend, legendrank: 2000, line: { ...line.line, width: isOff ? 2 : 1, dash: "dash" } }];
  });
}

function offTrackTraces(groups) {
  return runsShown(groups).filter(({ track }) => track === "off").slice(0, MAX_EXPECTED).map(({ id, track_text }, index) => {
    const { steps, values } = curveOf(id);
    const hovertemplate = `${shortId(id)}: ${plain(track_text)}<extra></extra>`;
    return { x: steps, y: values, name: `${shortId(id)}, off track`, mode: "lines", line: { color: offTrackColour(index), width: 3.5 }, hovertemplate };
  });
}
