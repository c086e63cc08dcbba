# Does a cooldown of the learning rate still pay for a Llama of 111k parameters? Minutes on two cores.
trainer: torch_llama
params: {data: stdlib, batch_size: 16, seq_len: 32}

grid:
  schedule: [constant, wsd]
  model: [3k, 7k, 13k, 28k, 50k]
  tokens: [102k, 205k, 410k, 820k]
  seed: [0, 1, 2]
fit: {compare: schedule}
target:
  at: {model: 111k, tokens: 1640k}
  parallel: 2
budget: {flops: 1e12}

derive:
  n_params: model.n_params
  lr: model.base_lr
  steps: tokens // (batch_size * seq_len)

resources: {cpus: 1, time: 10m}
metric: val_loss
