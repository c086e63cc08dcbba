# EasyLM's llama_train, in the fork NbAiLab/nb-easylm, which has Lion and --eval_freq. Upstream refuses those flags.
# It overwrites its rolling checkpoint in place. If that is torn, the run resumes from the last milestone. Checked at
# 1d78b06 in one process on a CPU, with jax 0.4.28, through Ctrl-C and a torn checkpoint.
command: [python3, -m, EasyLM.models.llama.llama_train]
launcher: jax
args:
  jax_distributed:
    initialize_jax_distributed: true
    coordinator_address: ${run.master}:${run.port}
    num_processes: ${run.nodes}
    process_id: ${run.node}
  mesh_dim: ${mesh}
  dtype: bf16
  load_llama_config: ${size}
  update_llama_config: ""
  load_checkpoint: ""
  load_dataset_state: ""
  total_steps: ${steps}
  log_freq: 1000
  eval_freq: 50000                # must be a multiple of log_freq, or the result is not printed
  save_model_freq: 2000
  save_milestone_freq: 50000
  tokenizer: {pretrained_model_name_or_path: "${paths.tokenizer}"}
  optimizer:
    type: lion
    lion_optimizer:
      lr: ${lr}
      end_lr: ${end_lr}
      weight_decay: ${weight_decay}
      lr_warmup_steps: ${warmup_steps}
      lr_decay_steps: ${steps}
      bf16_momentum: true
  train_dataset: &dataset
    type: huggingface
    text_processor: {fields: text}
    huggingface_dataset: &files
      path: ${paths.dataset}
      split: train
      seq_length: ${seq_len}
      batch_size: ${batch_size}
  eval_dataset:
    <<: *dataset
    huggingface_dataset: {<<: *files, split: validation}
  checkpointer: {save_optimizer_state: true}
  logger:
    online: true
    prefix: EasyLM
    project: ${run.sweep}
    output_dir: ${run.dir}
    experiment_id: ${run.id}
    wandb_dir: ${run.dir}
env:
  PYTHONPATH: ${paths.easylm}
  LIBTPU_INIT_ARGS: >-
    --xla_jf_spmd_threshold_for_windowed_einsum_mib=0 --xla_tpu_spmd_threshold_for_allgather_cse=10000
    --xla_tpu_spmd_rewrite_einsum_with_reshape=true --jax_enable_async_collective_offload=true
    --xla_tpu_enable_latency_hiding_scheduler=true TPU_MEGACORE=MEGACORE_DENSE
volatile: [jax_distributed, logger, save_model_freq, save_milestone_freq, LIBTPU_INIT_ARGS]
metrics: {dicts: true}
resume:                           # without these flags it would overwrite its checkpoint with fresh weights
  if_exists: ${run.dir}/${run.id}/streaming_train_state*   # the rolling checkpoint, and the milestones
  order: time
  args:
    load_checkpoint: trainstate::${run.checkpoint}/streaming_train_state${run.wildcard}
    load_dataset_state: ${run.checkpoint}/dataset${run.wildcard}.pkl
stop: {signal: INT}               # it never saves when stopped, and JAX would swallow TERM and train on
