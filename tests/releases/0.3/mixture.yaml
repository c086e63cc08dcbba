# Which mixture of three kinds of text gives the lowest mean loss on all three? Minutes on two cores.
trainer: torch_llama
params:
  batch_size: 16
  seq_len: 32
  lr: 0.015
  sources:
    comments: {data: {kind: stdlib, part: comments}, weight: "${w_comments}"}
    definitions: {data: {kind: stdlib, part: definitions}, weight: "${w_definitions}"}
    statements: {data: {kind: stdlib, part: statements}, weight: "${w_statements}"}

grid:
  model: [3k, 7k, 13k]
  tokens: [102k, 205k, 410k]
mixture: {of: [w_comments, w_definitions, w_statements], n: 20}
target:
  at: {model: 28k, tokens: 615k}
  parallel: 2
  confirm: true
budget: {flops: 2e11}

derive:
  n_params: model.n_params
  steps: tokens // (batch_size * seq_len)

resources: {cpus: 1, time: 10m}
metric: val_loss
