# Is one learning-rate schedule better than another, and does the gain last as the models grow?
trainer: torch_llama

params:
  batch_size: 16
  seq_len: 32

grid:
  schedule: [constant, wsd]
  model: [3k, 13k, 50k]
  tokens: [82k, 164k, 328k]

derive:
  n_params: model.n_params
  lr: model.base_lr
  steps: tokens // (batch_size * seq_len)

resources: {cpus: 1, time: 10m}
metric: val_loss
fit: {compare: schedule}
