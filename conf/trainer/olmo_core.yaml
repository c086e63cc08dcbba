# A script in the manner of OLMo-core's src/examples/llm/train.py. Name it in the parameter `script`. Any other key of
# its configuration can be added under trainer.args. It saves when it is stopped, exits 0, and resumes by itself.
command: [python, "${script}", "${run.id}"]
launcher: torchrun
args:
  save-folder: ${run.dir}
  train_module.optim.lr: ${lr}
  trainer.max_duration: {value: "${steps}", unit: steps}
  init_seed: ${oc.select:seed}
volatile: [trainer.callbacks.checkpointer.save_interval, trainer.callbacks.checkpointer.ephemeral_save_interval]
roles: {init_seed: seed}
metrics:
  patterns:
    - '\[step=(?P<step>\d+)/'
    - '^ +train/CE loss=(?P<loss>\S+)'
    - '^ +(?!train/)\S*validation/CE loss=(?P<val_loss>\S+)'
resume:
  if_exists: ${run.dir}/step*/.metadata.json   # the last file of a checkpoint to be written
stop: {grace: 5m}
