# Continued pretraining on a data mix with Megatron-LLM, at three learning rates.
trainer: megatron
paths: {megatron: ../Megatron-LLM, models: ../models, tokenizer: ../tokenizer, mix: sweeps/data/mix}
params:
  family: llama2
  base_model: tinyllama-1.1b
  mix: [en, de, en_de]            # each names a file of "WEIGHT PREFIX" under paths.mix
  train_only: everything          # or embeddings
  tp: 1
  pp: 1
  seq_len: 2048
  window: 4096
  micro_batch_size: 24
  grad_accum: 4
  steps: 11430
  warmup_steps: 32
  schedule: constant
grid:
  lr: [1e-5, 3e-5, 1e-4]
derive:
  data_path: '[word for name in mix for word in split(read(f"{paths.mix}/{name}.txt"))]'
  ranks: resources.nodes * max(1, ceil(resources.gpus))
  batch_size: micro_batch_size * grad_accum * ranks // (tp * pp)
  tokens: steps * batch_size * seq_len
  freeze_layers: '{"everything": False, "embeddings": True}[train_only]'
  untied: family != "gemma"
  # Passed only where they have an effect.
  min_lr: None if schedule == "constant" else lr / 10
  sliding_window_size: window if window < seq_len else None
  sequence_parallel: tp > 1
where: [ranks % (tp * pp) == 0]
resources: {nodes: 1, gpus: 1, cpus: 8, time: 2d}
metric: val_loss
