# The quantization law at cluster scale. First: sweep data prepare allenai/c4 --config en -o data/c4
# Then try one corner of it: sweep launch sweeps/quant_scaling_c4.yaml --where 'model == "30M"' --limit 2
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

grid:
  model: [30M, 50M, 100M, 200M, 430M, 800M]
  tokens_per_param: [12.5, 25, 50, 100]
  bits: [1, 2, 3, 4, 16]

derive:
  n_params: model.n_params
  steps: round(tokens_per_param * n_params / (batch_size * seq_len))
  tokens: steps * batch_size * seq_len
  lr: model.base_lr
  resources.gpus: 1 if n_params < 6e7 else 4 if n_params < 3e8 else 8
  resources.cpus: 4 * resources.gpus
  resources.mem: f"{16 * resources.gpus}G"
  grad_accum: batch_size // (32 * resources.gpus)
  fsdp: n_params > 1e9
  # Assuming 100 TFLOP/s a GPU, in whole hours up to a day. A run that needs longer resumes.
  resources.time: f"{min(24, 1 + ceil(6 * (n_params + 50304 * model.width) * tokens / 1e14 / resources.gpus / 3600))}h"

metric: val_loss
fit: {law: precision}
