// The compute that has been spent and that is still to spend, by state.

function buildSpending() {
  const any = (key) => data.spending.some((total) => total[key]);
  const hasFlops = any("flops_spent") || any("flops_to_spend");
  const flops = (value) => (value ? value.toExponential(2).replace("e+", "e") : "");
  const parts = [
    { title: "state", read: (total) => total.state },
    { title: "runs", read: (total) => total.runs },
    hasFlops && { title: "FLOPs spent", read: (total) => flops(total.flops_spent) },
    hasFlops && { title: "to spend", read: (total) => flops(total.flops_to_spend) },
    any("gpu_hours") && { title: "GPU-hours", read: (total) => (total.gpu_hours ? rounded(total.gpu_hours, 3) : "") },
    { title: "time", read: (total) => (total.seconds ? total.time : "") },
  ].filter(Boolean);
  const lines = data.spending.map((total) => parts.map(({ read }) => read(total)));
  fillTable($("spending"), parts.map(({ title }) => title), lines).forEach((line, index) => {
    line.cells[0].className = data.spending[index].state;
  });
  $("spending-note").hidden = !hasFlops;
}
