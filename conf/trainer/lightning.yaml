# A script that uses LightningCLI. Name it in the parameter `script`, and add its other flags under trainer.args.
# Lightning starts its own ranks, so it needs no launcher. By default it saves only at the end of an epoch.
command: [python, "${script}", fit]
args:
  seed_everything: ${seed}
  trainer:
    default_root_dir: ${run.dir}
    max_steps: ${steps}
defaults: {seed: 0}
volatile: [trainer.log_every_n_steps, trainer.enable_progress_bar]
roles: {seed_everything: seed}
metrics:
  framework: true
  rename: {train_loss: loss, train/loss: loss, train_loss_step: loss, val/loss: val_loss}
resume:
  if_exists: ${run.dir}/**/*.ckpt
  order: time
  args: {ckpt_path: "${run.match}"}
