// Benchmark scores: what the best run has reached, and what the recipes at the top of the page should.

function drawScores() {
  const tasks = data.law?.scores ?? [];
  $("scores-section").hidden = !tasks.length;
  if (!tasks.length) return;
  const { label, recipes } = data.ladder ? shownAnswer() : { recipes: [] };
  const lines = tasks.map(({ task, best }) => [task, rounded(best, 3), ...recipes.map(({ scores }) => scores[task] ?? "")]);
  fillTable($("scores"), ["task", "best run", ...recipes.map(({ title }) => [label, title].filter(Boolean).join(", "))], lines);
}
