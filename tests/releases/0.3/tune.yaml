trainer:
  command: ["${python}", train.py]
metric: loss
params: {steps: 1, x: 0.75}
tune: {x: {factor: 2}}
