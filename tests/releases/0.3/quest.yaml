# QuEST's eight model sizes, each at its own learning rate and budget, crossed with bits.
trainer: quest
paths: {quest: ../QuEST, datasets: ../datasets}
params: {dataset: c4, vocab_size: 50304, seq_len: 512, micro_batch_size: 64, grad_accum: 8}
grid:
  model: [30M, 50M, 100M, 200M, 430M, 800M, 1700M, 3200M]
  bits: [1, 2, 3, 4, 16]
derive:
  n_params: model.n_params
  tokens: model.base_tokens
  tokens_per_param: round(tokens / n_params)
  lr: model.base_lr
  steps: tokens // (micro_batch_size * grad_accum * seq_len)
  warmup_steps: steps // 10
  w_quant: '"NoQuantizer" if bits == 16 else "HalfHadamardTrustQuantizer"'
  w_quant_kwargs: 'json({} if bits == 16 else {"bits": bits})'
  a_quant: w_quant
  a_quant_kwargs: w_quant_kwargs
resources: {gpus: 8, cpus: 32, time: 1d}
metric: val_loss
fit: {law: precision}
