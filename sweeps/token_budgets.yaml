# Six token budgets for each of three sizes. Each size trains once at a constant rate; the budgets are cooldowns.
trainer: torch_llama

params:
  batch_size: 16
  seq_len: 32
  schedule: wsd
  warmup_steps: 20

grid:
  model: [7k, 28k, 111k]
  tokens: [51.2k, 102.4k, 153.6k, 204.8k, 307.2k, 409.6k]

branch: tokens

derive:
  n_params: model.n_params
  lr: model.base_lr
  steps: tokens // (batch_size * seq_len)

resources: {time: 10m}
metric: val_loss
fit: {law: chinchilla}
