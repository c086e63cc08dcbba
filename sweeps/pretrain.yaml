# Nine small Llamas at full precision, for ptq.yaml to quantize.
trainer: torch_llama
params: {data: stdlib, batch_size: 16, seq_len: 32, lr: 0.03}

grid:
  model: [7k, 13k, 28k]
  tokens: [205k, 410k, 820k]

derive:
  n_params: model.n_params
  steps: tokens // (batch_size * seq_len)

resources: {cpus: 1, time: 10m}
metric: val_loss
