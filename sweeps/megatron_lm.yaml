# A 12-layer model with NVIDIA's Megatron-LM, at three learning rates.
trainer: megatron_lm
paths: {megatron: ../Megatron-LM, data: ../datasets}
params:
  dataset: web_text_document      # the prefix of its .bin and .idx files
  tokenizer: openai-community/gpt2
  n_layers: 12
  width: 768
  n_heads: 12
  seq_len: 2048
  micro_batch_size: 8
  batch_size: 256
  steps: 5000
  warmup_steps: 250
grid:
  lr: [3e-4, 6e-4, 1.2e-3]
derive:
  min_lr: lr / 10
  tokens: steps * batch_size * seq_len
resources: {gpus: 8, cpus: 32, time: 12h}
metric: val_loss
