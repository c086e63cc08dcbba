# nanoGPT's train.py. It finds configurator.py and data/ from its working folder, so keep the sweep in its checkout.
# It refuses an integer where it expects a float: write 0.0, not 0.
# It keeps one checkpoint, and overwrites it in place. Checked at 3adf61e1 in one process on a CPU, through Ctrl-C and
# a resume.
command: [python, train.py]
launcher: {kind: torchrun, skip_if_single: true}
args:
  out_dir: ${run.dir}
  dataset: ${dataset}
  n_layer: ${n_layers}
  n_head: ${n_heads}
  n_embd: ${width}
  block_size: ${seq_len}
  batch_size: ${micro_batch_size}
  gradient_accumulation_steps: ${grad_accum}   # over all GPUs
  learning_rate: ${lr}
  min_lr: ${min_lr}
  warmup_iters: ${warmup_steps}
  max_iters: ${steps}
  lr_decay_iters: ${steps}
  weight_decay: ${weight_decay}
  dropout: ${dropout}
  eval_interval: ${eval_every}    # it evaluates and saves only at multiples of this, so it must divide steps
  eval_iters: ${eval_batches}
  log_interval: 10
  device: ${oc.select:device}
  compile: ${oc.select:compile}
defaults: {weight_decay: 0.1, dropout: 0.0}
volatile: [log_interval, device, compile]
metrics:
  patterns:
    - '^iter (?P<step>\d+): loss (?P<loss>[^,]+),'
    - '^step (?P<step>\d+): train loss [^,]+, val loss (?P<val_loss>\S+)'
resume:
  if_exists: ${run.dir}/ckpt.pt
  args: {init_from: resume}
