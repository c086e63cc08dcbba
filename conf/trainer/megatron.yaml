# Megatron-LLM's finetune.py, in a fork that has the tokenizer PretrainedFromHF and --freeze_layers.
# For upstream, set the parameter tokenizer_type. It does not print a loss that is NaN, so divergence shows only in
# val_loss. use_checkpoint_args forces the checkpoint's tensor and pipeline sizes. The files in sweeps/data/mix are
# only examples. Upstream's 806a833 was checked in one process on a CPU, through Ctrl-C and a resume, with stand-ins
# for its CUDA calls. The fork's own flags match a launch script.
command: [python, "${paths.megatron}/finetune.py"]
launcher: torchrun
flags: {style: --key value, booleans: switches}
args:
  model_name: ${family}
  load: ${paths.models}/${base_model}
  use_checkpoint_args: true
  save: ${run.dir}
  tensorboard_dir: ${run.dir}/tensorboard
  tensor_model_parallel_size: ${tp}
  pipeline_model_parallel_size: ${pp}
  sequence_parallel: ${sequence_parallel}
  data_path: ${data_path}
  split: 9990,5,5
  tokenizer_type: ${oc.select:tokenizer_type,PretrainedFromHF}
  vocab_file: ${paths.tokenizer}
  no_new_tokens: true
  seq_length: ${seq_len}
  sliding_window_size: ${sliding_window_size}
  reset_attention_mask: true
  reset_position_ids: true
  micro_batch_size: ${micro_batch_size}
  global_batch_size: ${batch_size}
  train_iters: ${steps}
  lr: ${lr}
  min_lr: ${min_lr}
  lr_decay_style: ${schedule}
  lr_warmup_iters: ${warmup_steps}
  weight_decay: ${weight_decay}
  freeze_layers: ${freeze_layers}
  kv_channels: ${kv_channels}
  no_tie_embed_logits: ${untied}
  use_rms_norm: true
  glu_activation: swiglu
  layernorm_epsilon: 1e-5
  hidden_dropout: 0.0
  attention_dropout: 0.0
  bf16: true
  use_flash_attn: true
  no_bias_gelu_fusion: true
  recompute_granularity: selective
  eval_interval: 635
  eval_iters: 1
  save_interval: 635
  log_interval: 1
  log_validation_ppl_to_tensorboard: true
  log_memory_to_tensorboard: true
  log_batch_size_to_tensorboard: true
  exit_signal_handler: true       # saves on SIGTERM, then exits 0
  num_workers: 0                  # the signal would kill the data loader's workers, and it would crash before saving
defaults: {kv_channels: null, weight_decay: 0.1}
env:
  CUDA_DEVICE_MAX_CONNECTIONS: 1
  TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD: 1   # its checkpoints hold pickled settings, which torch refuses from 2.6 on
volatile: [save_interval, log_interval, num_workers, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD]
metrics:
  patterns:
    - 'iteration +(?P<step>\d+)/ *\d+ \|(?:.* lm loss: (?P<loss>\S+))?'
    - 'validation loss at iteration (?P<step>\d+) \| lm loss value: (?P<val_loss>\S+)'
    - 'validation loss at the end of training for val data \| lm loss value: (?P<val_loss>\S+)'
    - 'validation loss at the end of training for test data \| lm loss value: (?P<test_loss>\S+)'
resume:
  if_exists: ${run.dir}/latest_checkpointed_iteration.txt   # written after the checkpoint is whole
  args: {load: "${run.dir}"}
finished: '^Done \d'
stop: {grace: 5m}
