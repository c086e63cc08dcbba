# Predict a 4-bit Llama of 1.7B parameters on a cluster, and then train it to check.
# First: sweep data prepare allenai/c4 --config en -o data/c4
# Then try its first runs: sweep launch sweeps/quant_scaling_c4.yaml --limit 2
trainer: torch_llama
executor: slurm
paths: {c4: data/c4}

params:
  data: c4
  batch_size: 512
  seq_len: 512
  eval_tokens: 16777216
  eval_every: 2000
  compile: true
  lr: ${model.base_lr}

grid:
  model: [30M, 50M, 100M, 200M, 430M]
  tokens: [1B, 2B, 4B, 8B, 16B]
  bits: [2, 3, 4, 16]

tune: {lr: {factor: 2, predict: true}}
target:
  at: {model: 1700M, tokens: 32B, bits: 4}
  parallel: 4
  confirm: true
budget: {flops: 1e20}

derive:
  n_params: model.n_params
  steps: tokens // (batch_size * seq_len)
  resources.gpus: 1 if n_params < 6e7 else 4 if n_params < 3e8 else 8
  resources.cpus: 4 * resources.gpus
  resources.mem: f"{16 * resources.gpus}G"
  grad_accum: batch_size // (32 * resources.gpus)
  fsdp: n_params > 1e9
  # Assuming 100 TFLOP/s a GPU, in whole hours up to a day. A run that needs longer resumes.
  resources.time: f"{min(24, 1 + ceil(6 * (n_params + 50304 * model.width) * tokens / 1e14 / resources.gpus / 3600))}h"

metric: val_loss
