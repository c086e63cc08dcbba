trainer:
  command: ["${python}", train.py]
metric: loss
params: {steps: 1}
grid: {n_params: [10M, 40M, 160M], tokens: [1B, 4B, 16B], bits: [4, 16], lr: [0.001, 0.002, 0.004]}
derive: {x: 2.7 + 400 / (n_params * bits / 16) ** 0.34 + 1800 / tokens ** 0.36 + 0.02 * log2(lr / 0.002) ** 2}
fit: {variables: [bits, lr]}
target: {at: {n_params: 1B, tokens: 40B, bits: 4}, confirm: true}
budget: {runs: 8}
