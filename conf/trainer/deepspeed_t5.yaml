# run_seq2seq_deepspeed.py from AWS's multi-node SageMaker sample. It drops unknown flags in silence, and its source
# fixes 80 steps, a log every 40, an evaluation at 60 and paths under /tmp: give each run whole machines.
# It leaves its model in /tmp, where the next run would overwrite it, so the model is moved to the run's folder. The
# link is for its upload, which calls ./T5_configz_and_code/scripts/s5cmd.
# Checked at cc37310 in one process on a CPU, with gloo, DeepSpeed 0.20.3 and transformers 4.45.2, through Ctrl-C. Its
# upload was not run.
command:
  - sh
  - -ec
  - >-
    [ "$LOCAL_RANK" != 0 ] || [ -e T5_configz_and_code ] || ln -sfn "$0" T5_configz_and_code;
    python "$0/scripts/run_seq2seq_deepspeed.py" "$@";
    [ "$RANK" != 0 ] || mv -T /tmp/output/asset "$SWEEP_RUN_DIR/model"
  - ${paths.code}
launcher: torchrun
flags: {style: --key value, booleans: switches}
args:
  model_id: ${model_id}
  train_dataset_path: ${paths.train}
  test_dataset_path: ${paths.test}
  learning_rate: ${lr}
  per_device_train_batch_size: ${micro_batch_size}
  per_device_eval_batch_size: 8
  generation_max_length: 150
  deepspeed: true
  deepspeed_config: ${deepspeed_file}
inputs: ["${deepspeed_file}"]
env:
  MODEL_S3_PATH: ${paths.upload}/${run.id}/   # read only after training, and fatal then if unset
  PYTHONPATH: ${paths.code}
metrics:
  dicts: true
  every: {loss: 40, eval_loss: 60}
  last_step: {eval_loss: 60}
  rename: {train_loss: mean_loss}
steps: 80
resume: false
finished: {file: "${run.dir}/model/config.json"}
