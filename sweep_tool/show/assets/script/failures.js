// The runs that failed or diverged, by cause.
const MAX_RUNS_LISTED = 50;

// Return the ids of the runs that have a cause, or null if there is no such cause. Causes are numbered from 1.
function runsOfCause(number) {
  const cause = data.causes[Number(number) - 1];
  return cause ? new Set(cause.runs.map((run) => run.id)) : null;
}

function sharedText({ shared, runs, alike, state }) {
  const parts = Object.entries(shared).map(([name, values]) => `${name}=${values.toSorted(compare).map((value) => shown(name, value)).join(" or ")}`);
  if (!parts.length) return "No parameter sets them apart.";
  return `${runs.length === 1 ? "It has" : "All have"} ${parts.join(", ")}: ${runs.length} of the ${plural(alike, "such run")} ${state}.`;
}

function buildCause(cause, number) {
  const { state, runs } = cause;
  const isAlike = runs.every((run) => run.reason === runs[0].reason);
  const part = element("details", $("failures"), undefined, state);
  const summary = element("summary", part);
  element("b", summary, `${runs.length} ${state}`);
  summary.append(`: ${runs[0].reason}${isAlike ? "" : " (and the like)"}`);
  element("br", summary);
  summary.append(`${sharedText(cause)} `);
  const ids = runsOfCause(number);
  if (rows.some((row) => ids.has(row.get("run_id")))) linkToRows(summary, "Show the rows", { cause: String(number) });
  runs.slice(0, MAX_RUNS_LISTED).forEach(({ id, reason, log }, index) => {
    const run = element("details", part);
    run.open = index === 0;
    element("summary", run, isAlike ? shortId(id) : `${shortId(id)}: ${reason}`);
    element("pre", run, log === "" ? "Its log is empty." : log ?? `Not included here: sweep logs ${shortId(id)}`);
  });
  if (runs.length > MAX_RUNS_LISTED) element("p", part, `and ${runs.length - MAX_RUNS_LISTED} more`, "quiet");
  part.open = data.causes.length < 4 && runs.length < 8;
}

function buildFailures() {
  $("failures-section").hidden = !data.causes.length;
  $("failures").replaceChildren();
  data.causes.forEach((cause, index) => buildCause(cause, index + 1));
}
