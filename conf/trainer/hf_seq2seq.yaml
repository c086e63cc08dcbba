# Fine-tunes a T5 or another encoder-decoder. Set any of these under params, or sweep it.
command: ["${python}", -m, sweep_tool.trainers.hf_seq2seq]
launcher: {kind: torchrun, skip_if_single: true}
flags: none
args:
  base_model: ${base_model}
  train_file: ${train_file}
  val_file: ${val_file}
  dataset: ${dataset}
  dataset_config: ${dataset_config}
  source: ${source}
  target: ${target}
  prefix: ${prefix}
  steps: ${steps}
  lr: ${lr}
  batch_size: ${batch_size}
  warmup_steps: ${warmup_steps}
  weight_decay: ${weight_decay}
  label_smoothing: ${label_smoothing}
  max_length: ${max_length}
  beams: ${beams}
  length_penalty: ${length_penalty}
  eval_pairs: ${eval_pairs}
  seed: ${seed}
  precision: ${precision}
  deepspeed: ${deepspeed}
  grad_accum: ${grad_accum}
  eval_every: ${eval_every}
  checkpoint_every: ${checkpoint_every}
defaults:
  train_file: null
  val_file: null
  dataset: null
  dataset_config: null
  source: source
  target: target
  prefix: ""
  batch_size: 8
  warmup_steps: 0
  weight_decay: 0
  label_smoothing: 0
  max_length: 128
  beams: 1
  length_penalty: 1
  eval_pairs: 2000
  seed: 0
  precision: fp32
  deepspeed: null
  grad_accum: 1
  eval_every: null
  checkpoint_every: 500
inputs: ["${train_file}", "${val_file}", "${deepspeed}"]
volatile: [eval_every, checkpoint_every]
