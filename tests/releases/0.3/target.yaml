trainer:
  command: ["${python}", train.py]
metric: loss
params: {steps: 1}
grid: {n_params: [10M, 40M, 160M], tokens: [1B, 4B, 16B]}
derive: {x: 2.7 + 400 / n_params ** 0.34 + 1800 / tokens ** 0.36}
target: {at: {n_params: 1B, tokens: 40B}, confirm: true}
budget: {runs: 5}
