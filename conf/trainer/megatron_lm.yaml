# NVIDIA's Megatron-LM, pretrain_gpt.py, for a Llama-like model. Add its other flags under trainer.args.
# At d98e8a64 its own parser accepted the flags. It was not trained, so the patterns and stopping follow its source.
command: [python, "${paths.megatron}/pretrain_gpt.py"]
launcher: torchrun
flags: {style: --key value, booleans: switches}
args:
  num-layers: ${n_layers}
  hidden-size: ${width}
  num-attention-heads: ${n_heads}
  seq-length: ${seq_len}
  max-position-embeddings: ${seq_len}
  position-embedding-type: rope
  normalization: RMSNorm
  swiglu: true
  disable-bias-linear: true
  untie-embeddings-and-output-weights: true
  attention-dropout: 0.0
  hidden-dropout: 0.0
  bf16: true
  tensor-model-parallel-size: ${tp}
  pipeline-model-parallel-size: ${pp}
  micro-batch-size: ${micro_batch_size}
  global-batch-size: ${batch_size}
  train-iters: ${steps}
  lr: ${lr}
  min-lr: ${min_lr}
  lr-decay-style: cosine
  lr-warmup-iters: ${warmup_steps}
  weight-decay: ${weight_decay}
  seed: ${seed}
  data-path: ${paths.data}/${dataset}
  split: 990,10,0
  tokenizer-type: HuggingFaceTokenizer
  tokenizer-model: ${tokenizer}
  save: ${run.dir}
  save-interval: 1000
  eval-interval: 1000
  eval-iters: 20
  log-interval: 10
  exit-signal-handler: true       # saves on SIGTERM, then exits 0
  num-workers: 0                  # so that the signal finds no data loader's worker to kill
defaults: {tp: 1, pp: 1, weight_decay: 0.1, seed: 1234}
env: {CUDA_DEVICE_MAX_CONNECTIONS: 1}
volatile: [save-interval, log-interval, num-workers]
metrics:
  patterns:
    - 'iteration +(?P<step>\d+)/ *\d+ \|(?:.* lm loss: (?P<loss>\S+))?'
    - 'validation loss at iteration (?P<step>\d+)(?: on validation set)? \| lm loss value: (?P<val_loss>\S+)'
resume:
  if_exists: ${run.dir}/latest_checkpointed_iteration.txt   # written after the checkpoint is whole
  args: {load: "${run.dir}"}
finished: 'validation loss at iteration \d+ on validation set'
diverged: '(?:Error|Unexpected result).*found (?:NaN|Inf) in local'   # it raises before it logs such a loss
stop: {grace: 5m}
