# QuEST's src/main.py (IST-DASLab/QuEST). It resumes by itself from its own folder, which is this run's alone.
# Its two largest sizes train on about 6 tokens for each parameter, and the others on 100. Checked in one process on a
# CPU, at 4 and 16 bits and through a resume, with stand-ins for its CUDA calls and tokenizers, and without W&B.
command: [python, "${paths.quest}/src/main.py"]
launcher: torchrun
flags: {style: --key value, booleans: switches}
args:
  distributed-backend: nccl
  dataset: ${dataset}
  datasets-dir: ${paths.datasets}
  model: llama
  n-layer: ${model.n_layers}
  n-embd: ${model.width}
  n-head: ${model.n_heads}
  vocab-size: ${vocab_size}
  sequence-length: ${seq_len}
  batch-size: ${micro_batch_size}
  acc-steps: ${grad_accum}
  iterations: ${steps}
  warmup-steps: ${warmup_steps}
  lr: ${lr}
  w-quant: ${w_quant}
  w-quant-kwargs: ${w_quant_kwargs}
  a-quant: ${a_quant}
  a-quant-kwargs: ${a_quant_kwargs}
  compile: true
  latest-ckpt-interval: 1000
  results-base-folder: ${run.dir}
  experiment-name: ${run.id}
  wandb: true
  wandb-project: llm-baselines
  wandb-run-prefix: ${run.sweep}
env: {TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD: 1}   # its checkpoints do not load without this from torch 2.6 on
volatile: [compile, latest-ckpt-interval, wandb, wandb-project, wandb-run-prefix]
metrics:
  patterns:
    - 'Train: Iter=(?P<step>\d+) .*?train_loss=(?P<loss>\S+)'
    - 'Eval: Iter=(?P<step>\d+) .*?val_loss=(?P<val_loss>\S+) .*?val_acc=(?P<val_acc>\S+)'
finished: {file: "${run.dir}/${run.id}/summary.json"}
