# run_s2s_flax_pmap_multiseq.py. Its source is not public, so `metrics` and `resume.if_exists` are UNVERIFIED: they
# follow Hugging Face's Flax examples. Try them on a real log with `sweep metrics`.
command: [python, "${paths.code}/run_s2s_flax_pmap_multiseq.py"]
flags: {style: --key value, booleans: switches}
args:
  model_name_or_path: ${base_model}
  tokenizer_name: ${base_model}
  use_fast_tokenizer: "False"     # as text, these are passed with their value
  use_auth_token: "True"
  dynamic_loss_scaling: "False"
  source_lang: ${source_lang}
  target_lang: ${target_lang}
  dataset_name_list: ["${paths.dataset}"]
  dataset_config_name_list: ["${dataset_config}"]
  id_filter_list: [<not>-b2-]
  max_train_samples_list: [0]
  max_eval_samples_list: [2000]
  max_predict_samples_list: [128]
  max_source_length_list: ["${max_length}"]
  max_target_length_list: ["${max_length}"]
  validation_split_count: 2000
  preprocessing_num_workers: ${run.cpus}
  do_train: true
  do_eval: true
  do_predict: true
  predict_with_generate: true
  metric_name: sacrebleu
  num_beams: 5
  length_penalty: 1.3
  learning_rate: ${lr}
  num_train_epochs: ${epochs}
  warmup_steps: 500
  adam_beta1: 0.9
  adam_beta2: 0.9969
  adam_epsilon: 1e-8
  weight_decay: 0.001
  label_smoothing_factor: ${label_smoothing}
  dropout_rate: 0.01
  z_loss: 1e-4
  dtype: bfloat16
  per_device_train_batch_size: 4
  per_device_eval_batch_size: 4
  gradient_accumulation_steps: 16
  logging_steps: 5
  save_steps: 800
  eval_steps: 800
  output_dir: ${run.dir}
  overwrite_output_dir: true      # safe: the folder is this run's alone, and a checkpoint in it is resumed
  wandb_project: ${run.sweep}
  wandb_job_type: pmap
env: {HF_DATASETS_CACHE: "${paths.cache}"}
volatile: [logging_steps, save_steps, HF_DATASETS_CACHE]
metrics:
  patterns:
    - 'Step\.\.\. \((?P<step>\d+)\S* \| Loss: (?P<loss>\S+)'
    - '(?:Step\.\.\. \((?P<step>\d+)|Epoch\.\.\. \()\S* \| Eval Loss: (?P<eval_loss>\S+)'
    - 'Eval (?:sacre)?bleu: (?P<bleu>\S+)'
resume:
  if_exists: ${run.dir}/flax_model.msgpack
  args: {resume_from_checkpoint: "${run.dir}"}
