# An Optuna search over the optimizer's settings, which stops trials that fall behind.
trainer: torch_llama

params: {model: 28k, steps: 400, eval_every: 50, eval_tokens: 4096}

search:
  space:
    optimizer: {choice: [adamw, lion]}
    lr: {log: [3e-4, 1e-1]}
    weight_decay: {linear: [0, 0.5]}
  trials: 20
  parallel: 2
  sampler: tpe
  pruner: hyperband

resources: {time: 10m}
metric: val_loss
