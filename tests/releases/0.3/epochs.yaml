# With only 200k tokens of data, should the compute go on a larger model or on more epochs? Minutes on two cores.
# For the best split of any budget: sweep fit sweeps/epochs.yaml --flops 2e11 --given unique_tokens=200k
trainer: torch_llama
params: {data: stdlib, batch_size: 16, seq_len: 32, lr: 0.015}

grid:
  model: [3k, 7k, 13k, 28k]
  tokens: [205k, 410k, 820k]
  unique_tokens: [5e4, 1e5, 2e5, 8.2e5]
where: unique_tokens <= tokens
fit: {variables: [unique_tokens]}
target:
  at:  # three ways to spend 2e11 FLOPs: 24, 12 and 6 epochs
    - {model: 7k, tokens: 4800k, unique_tokens: 2e5}
    - {model: 13k, tokens: 2400k, unique_tokens: 2e5}
    - {model: 28k, tokens: 1200k, unique_tokens: 2e5}
  parallel: 2
  confirm: true
budget: {flops: 4e11}

derive:
  n_params: model.n_params
  steps: tokens // (batch_size * seq_len)

resources: {cpus: 1, time: 10m}
metric: val_loss
