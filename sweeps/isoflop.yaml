# The best model size for each compute budget, with the learning rate tuned at each size.
trainer: torch_llama

params:
  batch_size: 16
  seq_len: 32

grid:
  flops: [6e9, 15e9, 40e9]

tune:
  model: {values: [1k, 3k, 7k, 13k, 28k, 50k, 111k, 201k], start: 7k}
  lr: {start: 2 * model.base_lr, factor: 2.5}

derive:
  n_params: model.n_params
  steps: round(flops / (6 * n_params * batch_size * seq_len))
  tokens: steps * batch_size * seq_len

where: [steps >= 10]

resources: {time: 10m}
metric: val_loss
fit: {law: isoflop}
