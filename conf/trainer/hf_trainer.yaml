# Any script that parses TrainingArguments and passes resume_from_checkpoint to Trainer.train, as Hugging Face's
# examples do. Name it in the parameter `script`, and add its flags under trainer.args.
command: [python, "${script}"]
launcher: {kind: torchrun, skip_if_single: true}
flags: --key value
args:
  learning_rate: ${oc.select:lr}
  seed: ${oc.select:seed}
  output_dir: ${run.dir}
  report_to: [tensorboard]        # its printed lines are rounded and have no step
  save_total_limit: 2
volatile: [report_to, save_total_limit, save_steps, logging_steps]
metrics:
  tensorboard: ${run.dir}
  rename: {train/loss: loss, eval/loss: eval_loss}
resume:
  if_exists: ${run.dir}/checkpoint-*/trainer_state.json   # the last file of a checkpoint to be written
  args: {resume_from_checkpoint: "${run.checkpoint}"}
