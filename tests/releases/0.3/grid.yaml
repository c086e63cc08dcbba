trainer:
  command: ["${python}", train.py]
metric: loss
params: {steps: 3, note: "é ${run.dir}"}
cases:
  - {net: small, grid: {x: [2, 3, 4]}}
  - {net: large, grid: {x: [5, 6]}}
derive: {tokens: 20 * net.n_params}
