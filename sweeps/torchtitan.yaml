# Llama 3 8B with torchtitan, at three learning rates.
trainer: torchtitan
paths: {torchtitan: ../torchtitan, assets: ../torchtitan/assets/hf/Llama-3.1-8B}
params: {module: llama3, config: llama3_8b, steps: 1000, warmup_steps: 200, seq_len: 8192, batch_tokens: 524288}
grid:
  lr: [1e-4, 3e-4, 1e-3]
derive:
  eval_every: steps // 4
  tokens: steps * batch_tokens
where: [steps % eval_every == 0]
resources: {gpus: 8, cpus: 32, time: 12h}
metric: val_loss
