# What will a larger model score? One launch trains pretrain.yaml too. Minutes on two cores, with the extra `eval`.
# Then: sweep fit sweeps/scores.yaml --predict N=50k,D=2M
from: pretrain.yaml
trainer: lm_eval
params:
  checkpoint: ${parent.dir}
  tasks: [swaps, typos]
  include_path: sweeps/data/tasks
  eval_batch_size: 256
  trainer.inputs: [sweeps/data/tasks/questions.py, sweeps/data/tasks/swaps.yaml, sweeps/data/tasks/typos.yaml]

resources: {cpus: 1, time: 10m}
metric: {name: typos.acc, goal: max}
fit: {score: "*.acc", chance: 0.25}
