// Each parameter's values, compared at matched settings.

// List an effect's comparisons, the fairest first: values may want different learning rates.
function matchesOf(effect) {
  const all = [
    { match: effect.at_best, title: `each at its best ${effect.tuned.join(" and ")}`, noun: "matched point" },
    { match: effect.matched, title: "all else equal", noun: "matched setting" },
  ];
  return all.filter(({ match }) => match);
}

const named = (name, value) => `${name}=${shown(name, value) || "none"}`;
const runnerUp = (match) => bestOf(match.others, (other) => other.difference);

function isClear(match) {
  return match.others.every(({ difference, low, high, reversals }) => {
    if (reversals.length) return false;
    if (low !== null) return low > 0 || high < 0;
    return match.seed_deviation !== null && Math.abs(difference) > 3 * match.seed_deviation; // a single setting
  });
}

function headline(name, match) {
  return isClear(match) ? `${named(name, match.best)} wins` : `No clear winner in ${name}`;
}

function matchSentence({ name }, { match, title, noun }) {
  const { value, loses, settings, difference, low, high } = runnerUp(match);
  const range = low === null ? "" : ` (${interval(...[data.sign * low, data.sign * high].sort((a, b) => a - b), 2)})`;
  const rival = `${shown(name, value) || "none"}${match.others.length > 1 ? ", the next best," : ""}`;
  const count = `${loses} of ${plural(settings, noun)}`;
  let text = `${title}, ${shown(name, match.best) || "none"} beats ${rival} at ${count}, by ${rounded(Math.abs(difference), 2)} on average${range}.`;
  for (const other of match.others) {
    const places = other.reversals.map((each) => `${each.settings} of ${each.settings} at ${named(each.name, each.value)}`);
    if (places.length) text += ` But ${shown(name, other.value) || "none"} wins ${places.join(", and ")}.`;
  }
  if (match.left_out.length) text += ` There is no matched result for ${match.left_out.map((each) => shown(name, each)).join(", ")}.`;
  return text[0].toUpperCase() + text.slice(1);
}

// Say which values have settings that could not be compared: the winner may be the one that diverges more.
function sayGaps(parent, { name, gaps }) {
  const parts = [...Map.groupBy(gaps, ({ value }) => named(name, value))].map(([label, own]) => {
    const counts = own.map(({ count, reason, where }) => {
      const shared = Object.entries(where).map(([key, value]) => named(key, value));
      return `${count} ${reason}${shared.length ? ` (${count > 1 ? "all " : ""}at ${shared.join(", ")})` : ""}`;
    });
    return `with ${label}, ${counts.join(" and ")}`;
  });
  const hasFailures = gaps.some(({ reason }) => /memory|failed/.test(reason));
  if (parts.length) element("p", parent, `Settings left out: ${parts.join("; ")}.`, hasFailures ? "warning" : "quiet");
}

// Say how large the finished runs are, since a best value moves with that.
function scaleOfRuns() {
  const largest = rows.reduce((most, row) => (row.get("state") === "done" ? Math.max(most, valueOf(row, "flops") ?? 0) : most), 0);
  return largest ? `at the sizes that were run, up to ${rounded(largest, 2)} FLOPs` : "";
}

function buildEffects() {
  $("effects-scale").textContent = scaleOfRuns() && `Each “best” here holds ${scaleOfRuns()}. A bigger run may want another.`;
  $("effects-section").hidden = !data.effects.length;
  $("effects").querySelectorAll(".plot").forEach(Plotly.purge);
  $("effects").replaceChildren();
  for (const effect of data.effects) {
    const part = element("div", $("effects"));
    const together = effect.together_with.length ? `, together with ${effect.together_with.join(", ")}` : "";
    element("h3", part, effect.name + together);
    const matches = matchesOf(effect);
    if (!matches.length) {
      element("p", part, "No two of its values have finished at the same setting, so they cannot be compared.", "quiet");
      continue;
    }
    element("div", part, "", "plot");
    for (const each of matches) element("p", part, matchSentence(effect, each));
    sayGaps(part, effect);
    const deviation = matches.at(-1).match.seed_deviation;
    if (deviation !== null) element("p", part, `Seeds have a standard deviation of ${rounded(deviation, 2)}.`, "quiet");
  }
}

function drawEffect(effect, target) {
  const { axis: xaxis, place } = parameterAxis(effect.name, distinct(effect.name, rows));
  const traces = matchesOf(effect).map(({ match, title }, index) => {
    const points = [{ value: match.best, difference: 0, low: null, high: null }, ...match.others];
    const y = points.map((point) => point.difference);
    return {
      x: points.map((point) => place(point.value)),
      y,
      error_y: errorBars(y, points.map((point) => point.low), points.map((point) => point.high)),
      name: plain(title),
      mode: "markers",
      marker: { color: colour(index ? "quiet" : "ink"), size: index ? 12 : 8, symbol: index ? "circle-open" : "circle" },
      hovertemplate: "%{y:.3g}<extra></extra>",
    };
  });
  plot(target, `effect of ${effect.name}`, traces, { xaxis, yaxis: axis(`${metric} minus the best's`) });
}

function drawEffects() {
  data.effects.forEach((effect, index) => {
    const target = $("effects").children[index].querySelector(".plot");
    if (target) drawEffect(effect, target);
  });
}
