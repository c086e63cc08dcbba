# The candidates of the main sweep. Which of them `target` picks is no part of the promise.
trainer: torch_llama
params: {data: stdlib, batch_size: 16, seq_len: 32, lr: 0.04}

grid:
  model: [3k, 7k, 13k, 28k]
  tokens: [205k, 410k, 820k, 1640k]
  bits: [4, 8, 16]

derive:
  n_params: model.n_params
  steps: tokens // (batch_size * seq_len)

resources: {cpus: 1, time: 10m}
metric: val_loss
