# How loss depends on model size, token budget and quantization bits: 54 small Llamas, minutes on two cores.
trainer: torch_llama

params:
  data: stdlib
  batch_size: 16
  seq_len: 32

grid:
  model: [7k, 28k, 111k]
  tokens: [82k, 164k, 328k]
  bits: [2, 3, 16]
  lr_scale: [1, 2]

derive:
  n_params: model.n_params
  lr: model.base_lr * lr_scale
  steps: tokens // (batch_size * seq_len)

resources: {cpus: 1, time: 10m}
metric: val_loss
fit: {law: precision}
