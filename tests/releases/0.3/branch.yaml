trainer:
  command: ["${python}", train.py]
metric: loss
params:
  x: 1
  trainer.branch: {step: steps - 1, trunk: {steps: "${run.step}"}, args: {parent: "${run.parent}"}}
grid: {steps: [3, 5]}
branch: steps
