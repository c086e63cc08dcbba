# Three sizes of nanoGPT. Copy this file into its checkout, and prepare the dataset there first.
trainer: nanogpt
params: {dataset: openwebtext, seq_len: 1024, micro_batch_size: 12, grad_accum: 40, steps: 5000, eval_batches: 200}
zip:
  n_layers: [4, 8, 12]
  width: [256, 512, 768]
grid:
  lr: [6e-4, 1.2e-3]
derive:
  n_heads: max(1, width // 64)
  min_lr: lr / 10
  warmup_steps: steps // 20
  eval_every: steps // 10
  n_params: 12 * n_layers * width**2
  tokens: steps * grad_accum * micro_batch_size * seq_len
where: [steps % eval_every == 0]
resources: {gpus: 1, cpus: 4, time: 1d}
metric: val_loss
