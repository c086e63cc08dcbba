# Llama 7B with Lion on EasyLM, at three learning rates.
trainer: easylm
paths: {easylm: ../EasyLM, dataset: ../datasets/text, tokenizer: ../tokenizer}
params: {size: 7b, mesh: "1,-1,4", steps: 1e6, warmup_steps: 2000, weight_decay: 1.0, seq_len: 2048, batch_size: 64}
grid:
  lr: [1e-5, 3e-5, 1e-4]
derive:
  end_lr: lr / 10
  tokens: steps * batch_size * seq_len
resources: {nodes: 4, cpus: 32, time: 2d}
metric: eval_loss
