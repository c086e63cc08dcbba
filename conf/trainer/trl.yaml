# TRL's command line. `sweep init` also starts from this for any script that is built on Hugging Face's Trainer.
# Add its other flags under trainer.args. It does not save when it is stopped, so it resumes from its last save_steps.
command: [trl, "${method}"]
flags: --key value
args:
  model_name_or_path: ${base_model}
  dataset_name: ${dataset}
  learning_rate: ${lr}
  max_steps: ${steps}
  seed: ${oc.select:seed}
  output_dir: ${run.dir}
  save_total_limit: 2
defaults: {method: sft}
volatile: [save_steps, save_total_limit, logging_steps, report_to]
roles: {per_device_train_batch_size: batch, max_length: seq_len, lr_scheduler_type: schedule}
metrics:
  framework: true
  rename: {eval_loss: val_loss, train_loss: mean_loss}
resume:
  if_exists: ${run.dir}/checkpoint-*/trainer_state.json   # the last file of a checkpoint to be written
  args: {resume_from_checkpoint: "${run.checkpoint}"}
