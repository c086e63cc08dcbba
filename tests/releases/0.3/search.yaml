trainer:
  command: ["${python}", train.py]
metric: loss
params: {steps: 1}
search: {space: {x: {linear: [0, 1]}}, trials: 2}
