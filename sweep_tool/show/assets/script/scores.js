// Benchmark scores: what the best run has reached, and what the targets or a larger budget should.
const scoreText = ({ value, low, high }) => (isNumber(value) ? `${rounded(value, 3)} (${interval(low, high, 3)})` : "unpredictable: still near chance");

// List the runs to show scores for, each with its title and a score for each task.
function scoredRuns(tasks) {
  const targets = (data.target?.forecasts ?? []).filter(({ scores }) => scores.length === tasks.length);
  if (targets.length) return targets.map(({ name, scores }) => ({ title: name, scores }));
  return data.law.groups.filter(({ ahead }) => ahead && "score" in ahead).map(({ name, ahead }) => {
    const keys = tasks.map(({ task }, index) => (index === tasks.length - 1 ? "score" : `score.${task}`));
    const scores = keys.map((key) => ({ value: ahead[key], low: ahead[`${key}_low`], high: ahead[`${key}_high`] }));
    return { title: `at ${rounded(ahead.flops, 2)} FLOPs${name ? `, ${data.law.group_column}=${name}` : ""}`, scores };
  });
}

function buildScores() {
  const tasks = data.law?.scores ?? [];
  $("scores-section").hidden = !tasks.length;
  if (!tasks.length) return;
  const runs = scoredRuns(tasks);
  const lines = tasks.map(({ task, best }, index) => [task, rounded(best, 3), ...runs.map(({ scores }) => scoreText(scores[index]))]);
  fillTable($("scores"), ["task", "best run", ...runs.map(({ title }) => title)], lines);
}
