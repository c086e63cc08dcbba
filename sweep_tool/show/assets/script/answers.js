// The answers that the page opens with: the best run, the prediction, the comparison, and any caveats.
const MAX_COMPARISONS = 3;

function card(title, id) {
  const made = element("div", $("answers"));
  made.id = id;
  element("h2", made, title);
  return made;
}

// Return the item whose score is best under the sweep's goal.
function bestOf(items, score) {
  return items.reduce((best, item) => (data.sign * score(item) < data.sign * score(best) ? item : best));
}

// This card follows the filter.
function drawBestRun(chosen) {
  const made = $("best");
  const done = chosen.filter((row) => row.get("state") === "done" && !row.get("held") && isNumber(row.get(metric)));
  made.replaceChildren();
  made.hidden = !done.length;
  if (!done.length) return;
  const best = bestOf(done, (row) => row.get(metric));
  const among = chosen.length < rows.length ? ` of the ${chosen.length} shown` : "";
  element("h2", made, `Best run${among} (${data.sign > 0 ? "lowest" : "highest"} ${metric})`);
  element("p", made, cellText(best, metric), "figure");
  const seeds = parameters.filter(isSeed);
  const line = element("p", made);
  linkToRun(line, best.get("run_id"));
  line.append(` ${describe(best, [...data.keys, ...seeds])}`);
  if (data.ladder) element("p", made, "Its settings suit its own size. Those for a bigger run are in the recipe.", "quiet");
  if (best.get("caveat")) element("p", made, `Caveat: ${best.get("caveat")}`, "warning");
  const kept = new Set(done);
  const means = data.means.filter((setting) => setting.places.some((place) => kept.has(rows[place])));
  if (!means.some((setting) => setting.seeds > 1)) return;
  const winner = bestOf(means, (setting) => setting.mean);
  const spread = winner.seeds > 1 ? ` ± ${rounded(winner.deviation, 2)}` : "";
  const isSame = winner.places.some((place) => rows[place] === best);
  const where = isSame ? "the same setting" : describe(rows[winner.places[0]], data.keys);
  element("p", made, `The best mean is ${rounded(winner.mean, 5)}${spread} over ${plural(winner.seeds, "seed")}, at ${where}.`, "quiet");
}

function buildComparison() {
  const compared = data.effects.filter((effect) => effect.is_arms && (effect.at_best || effect.matched));
  if (!compared.length && !data.law?.verdict) return;
  const made = card("Comparison", "comparison");
  for (const effect of compared.slice(0, MAX_COMPARISONS)) {
    const [{ match }] = matchesOf(effect);
    element("p", made, headline(effect.name, match), "figure");
    for (const each of matchesOf(effect)) element("p", made, matchSentence(effect, each));
    sayGaps(made, effect);
  }
  if (compared.length && scaleOfRuns()) element("p", made, `That holds ${scaleOfRuns()}.`, "quiet");
  if (data.law?.verdict) element("p", made, `By the law, ${data.law.verdict}`);
}

function buildCaveats() {
  const notes = [...data.notes, ...(data.law?.warnings ?? []).map((warning) => `The law: ${warning}`)];
  if (!notes.length) return;
  const made = card("Caveats", "caveats");
  for (const note of notes) element("p", made, note);
}

function buildAnswers() {
  for (const id of ["comparison", "caveats"]) $(id)?.remove();
  buildComparison();
  buildCaveats();
}
