# How wide and how deep should a Llama of 80k parameters be, and at what rate? Minutes on two cores.
trainer: torch_llama
params:
  data: stdlib
  batch_size: 16
  seq_len: 32
  model: {n_heads: 2, mlp_multiple: 16, init: fan_in}

grid:
  model.width: [16, 24, 32, 48, 64]
  model.n_layers: [1, 2, 3]
  tokens: [102k, 205k, 410k]
  lr: {start: 0.004, factor: 2, n: 4}
where: [model.width >= 8 * model.n_layers]
fit: {variables: [lr]}
target:
  at: {n_params: 80k, tokens: 820k}
  parallel: 2
  confirm: true
budget: {flops: 6e11, runs: 24}

derive:
  n_params: model.width + model.n_layers * model.width * (4 * model.width + 3 * 16 * ceil(model.width / 6) + 2)
  steps: tokens // (batch_size * seq_len)

resources: {cpus: 1, time: 10m}
metric: val_loss
