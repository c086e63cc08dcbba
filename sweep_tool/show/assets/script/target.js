// Under `target`: the points in the order in which they were chosen, and the interval after each.

function buildTarget() {
  const target = data.target;
  $("target-section").hidden = !target?.choices.length;
  if ($("target-section").hidden) return;
  const share = target.share_of_grid === null ? "" : `, for ${(100 * target.share_of_grid).toFixed(1)}% of the full grid's compute`;
  $("target-scope").textContent = `${target.points} of ${plural(target.candidates, "candidate")} have a result${share}. This ignores the filter.`;
  $("narrowing-part").hidden = !target.choices.some((choice) => choice.forecasts.length);
  const rowOf = new Map(rows.map((row) => [row.get("run_id"), row]));
  const names = [...data.keys, metric];
  const lines = target.choices.map(({ run, forecasts }, index) => {
    const widths = forecasts.map(({ low, high, predicted }) => `±${((50 * (high - low)) / predicted).toFixed(1)}%`);
    return [index + 1, "", ...names.map((name) => (rowOf.has(run) ? cellText(rowOf.get(run), name) : "")), widths.join(", ")];
  });
  fillTable($("choices"), ["", "run", ...names, "interval"], lines).forEach((line, index) => {
    linkToRun(line.cells[1], target.choices[index].run);
  });
}

function drawNarrowing() {
  if ($("target-section").hidden || $("narrowing-part").hidden) return;
  const stages = data.target.choices.map((choice, index) => ({ ...choice, count: index + 1 })).filter((stage) => stage.forecasts.length);
  const x = stages.map((stage) => stage.count);
  const colours = palette("distinct");
  const traces = stages[0].forecasts.flatMap(({ name }, index) => {
    const column = (key) => stages.map((stage) => stage.forecasts[index][key]);
    const own = colours[index % colours.length];
    const [band, line] = banded(x, { middle: column("predicted"), low: column("low"), high: column("high") }, plain(name.slice(0, 45)), own);
    const observed = data.target.forecasts.find((each) => each.name === name)?.observed;
    const level = { x: [x[0], x.at(-1)], y: [observed, observed], name: "observed", mode: "lines", line: { color: own, dash: "dash" } };
    return [band, { ...line, mode: "lines+markers" }, { ...level, visible: isNumber(observed) }];
  });
  const xaxis = axis("points trained", { dtick: Math.ceil(x.at(-1) / 12) });
  plot($("narrowing"), "narrowing", traces, { xaxis, yaxis: axis("prediction and 95% interval") });
}
