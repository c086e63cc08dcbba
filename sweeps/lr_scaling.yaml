# How the best learning rate moves with model size and token budget. Cheap points are tuned first, and dearer ones
# start from what those found.
trainer: torch_llama

params:
  batch_size: 16
  seq_len: 32
  lr: 0.016               # only the first guess

grid:
  model: [7k, 28k, 111k]
  tokens: [41k, 82k, 164k]

tune:
  lr: {factor: 2}

derive:
  n_params: model.n_params
  steps: tokens // (batch_size * seq_len)

resources: {time: 10m}
metric: val_loss
fit: {law: hyperparameters}
