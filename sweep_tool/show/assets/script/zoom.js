// Each plot's zoom and hidden lines. They are among the reader's choices, so a link keeps them.
const MAX_TICKS = 7;

function plotChoices() {
  try {
    return { ...JSON.parse(view.plots) };
  } catch {
    return {};
  }
}

// `axes` names what a plot's axes show. What was chosen for other axes no longer applies.
function chosenFor(name, axes) {
  const { x, y, hidden, axes: itsAxes } = plotChoices()[name] ?? {};
  const range = (ends) => (itsAxes === axes && Array.isArray(ends) && ends.length === 2 && ends.every(Number.isFinite) ? ends : undefined);
  return { axes, x: range(x), y: range(y), hidden: Array.isArray(hidden) ? hidden : [] };
}

function keepFor(name, chosen, options) {
  const all = { ...plotChoices(), [name]: chosen };
  if (!chosen.x && !chosen.y && !chosen.hidden.length) delete all[name];
  view.plots = Object.keys(all).length ? JSON.stringify(all) : "";
  writeAddress(options);
}

// Plotly gives the range of a log axis as powers of ten.
const placeOn = (layoutAxis, value) => (layoutAxis.type === "log" ? Math.log10(value) : value);

// Tell whether any dot, or any piece of a line, reaches into the zoomed area.
function showsAnything(traces, layout, chosen) {
  const reaches = (side, values, from, to) => {
    if (values[from] === null || values[to] === null) return false;
    const ends = [from, to].map((index) => placeOn(layout[`${side}axis`], values[index]));
    return !chosen[side] || (Math.max(...ends) >= Math.min(...chosen[side]) && Math.min(...ends) <= Math.max(...chosen[side]));
  };
  const isSeen = ({ x, y, mode }, index) => {
    const next = mode.includes("lines") && (x[index + 1] ?? null) !== null ? index + 1 : index;
    return reaches("x", x, index, next) && reaches("y", y, index, next);
  };
  return traces.some((trace) => (trace.visible ?? true) === true && trace.x.some((_, index) => isSeen(trace, index)));
}

// Choose a log axis's ticks for the range in view. Plotly's own labels overprint between the powers of ten.
function logTicks(values, zoomed) {
  const logs = values.filter((value) => value > 0).map(Math.log10);
  const [low, high] = zoomed ?? [logs.reduce((a, b) => Math.min(a, b), Infinity), logs.reduce((a, b) => Math.max(a, b), -Infinity)];
  if (!(high - low > 0.7 && high - low < 100)) return { nticks: 5 };
  const powers = Array.from({ length: Math.ceil(high) - Math.floor(low) + 1 }, (_, index) => Math.floor(low) + index);
  const inView = (digits) => powers.flatMap((power) => digits.map((digit) => Number(`${digit}e${power}`))).filter((tick) => Math.log10(tick) >= low && Math.log10(tick) <= high);
  const tickvals = [[1, 2, 5], [1, 3]].map(inView).find((ticks) => ticks.length <= MAX_TICKS);
  return tickvals ? { tickvals, ticktext: tickvals.map((tick) => abbreviated(tick)) } : { dtick: Math.ceil((high - low) / MAX_TICKS) };
}

// Return a plot's traces and layout as the reader left them. A zoom that would show nothing is dropped.
function asChosen(name, axes, allTraces, wholeLayout) {
  let chosen = chosenFor(name, axes);
  const traces = allTraces.map((trace) => (chosen.hidden.includes(trace.name ?? trace.legendgroup) ? { ...trace, visible: "legendonly" } : trace));
  if ((chosen.x || chosen.y) && !showsAnything(traces, wholeLayout, chosen)) {
    chosen = { axes, hidden: chosen.hidden };
    keepFor(name, chosen, { isNewStep: false });
  }
  const layout = { ...wholeLayout };
  for (const side of ["x", "y"]) {
    const given = wholeLayout[`${side}axis`];
    const ticks = given.type === "log" && !given.tickvals && !given.dtick ? logTicks(traces.flatMap((trace) => trace[side]), chosen[side]) : {};
    layout[`${side}axis`] = { ...given, ...ticks, ...(chosen[side] && { range: [...chosen[side]], autorange: false }) };
  }
  return { traces, layout };
}

// Keep what the reader does to a plot. `target.drawn` says how it was last drawn.
function followReader(target) {
  const keep = (changes) => {
    const { name, axes, again } = target.drawn;
    keepFor(name, { ...chosenFor(name, axes), ...changes });
    setTimeout(again); // once Plotly has finished with the event
  };
  target.on("plotly_relayout", (changes) => {
    const sides = ["x", "y"].filter((side) => Object.keys(changes).some((key) => key.startsWith(`${side}axis.`)));
    const ends = (side) => (`${side}axis.range[0]` in changes ? target.layout[`${side}axis`].range.map((end) => Number(end.toPrecision(8))) : undefined);
    if (sides.length) keep(Object.fromEntries(sides.map((side) => [side, ends(side)])));
  });
  target.on("plotly_restyle", () => keep({ hidden: target.data.filter((trace) => trace.visible === "legendonly" && trace.name).map((trace) => trace.name) }));
}
