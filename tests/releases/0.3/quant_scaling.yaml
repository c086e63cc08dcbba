# Tune and predict a 4-bit Llama from smaller ones, then train it to check.
trainer: torch_llama
params: {data: stdlib, batch_size: 16, seq_len: 32, model.n_heads: 4}

grid:
  model: [3k, 7k, 13k, 28k]
  tokens: [205k, 410k, 820k, 1640k]
  bits: [4, 8, 16]
  lr: {start: 0.008, factor: 2, n: 5}
fit: {variables: [bits, lr]}
target:
  at: {model: 50k, tokens: 3M, bits: 4}
  parallel: 2
  confirm: true
budget: {flops: 1.2e12}

derive:
  n_params: model.n_params
  steps: tokens // (batch_size * seq_len)

resources: {cpus: 1, time: 10m}
metric: val_loss
