# torchtitan. `module` and `config` pick one of its registered configurations, which these flags then change.
# Its flags change often. Add others under trainer.args, and compare them with its --help.
# At b5bcd76c6 its own parser accepted the flags, and the patterns read what its logging code printed. It was not
# trained.
command: [python, -m, torchtitan.train]
launcher: torchrun
flags: {style: --key value, booleans: switches}
args:
  module: ${module}
  config: ${config}
  dump-folder: ${run.dir}
  hf-assets-path: ${paths.assets}
  training:
    steps: ${steps}
    max-context-length: ${seq_len}
    num-tokens-per-train-step: ${batch_tokens}
  optimizer.param-groups.0.optimizer-kwargs.lr: ${lr}
  lr-scheduler.warmup-steps: ${warmup_steps}
  debug.seed: ${seed}
  validator:
    enable: true
    freq: ${eval_every}           # it must divide steps, or the last step is not evaluated
  checkpoint: {enable: true, interval: 500}   # it resumes from the newest by itself
  metrics.log-freq: 10
defaults: {seed: 0}
env: {PYTHONPATH: "${paths.torchtitan}"}
volatile: [checkpoint.interval, metrics.log-freq]
metrics:
  patterns:
    - '(?<!validate )step: +(?P<step>\d+) +loss: +(?P<loss>\S+)'
    - 'validate step: +(?P<step>\d+) +loss: +(?P<val_loss>\S+)'
diverged: 'Loss or gradient norm is not finite on at least one rank at step \d'   # it raises before it logs that
resume: {if_exists: "${run.dir}/checkpoint/step-*/.metadata"}
