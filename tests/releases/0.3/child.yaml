from: {sweep: grid.yaml, where: x == 2}
trainer:
  command: ["${python}", train.py]
  args: {x: "${x}", steps: 2, parent: "${parent.dir}"}
metric: loss
