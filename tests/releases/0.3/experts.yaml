# How many experts should a model have, if its weights must fit in 300 kB? Minutes on two cores.
trainer: torch_llama
params: {data: stdlib, batch_size: 16, seq_len: 32, lr: 0.015, top_k: 2}

grid:
  model: [3k, 7k, 13k]
  tokens: [205k, 410k, 820k]
  experts: [2, 4, 8, 16]
fit:
  variables: [experts]
  weight_bytes: 2 * N * (1 + experts) / 3  # two thirds of a block are its two active experts
target:
  at: {model: 28k, tokens: 1230k, memory: 300k}
  parallel: 2
  confirm: true
budget: {flops: 3e11}

derive:
  n_params: model.n_params
  steps: tokens // (batch_size * seq_len)

resources: {cpus: 1, time: 10m}
metric: val_loss
