# @package trainer
# What torch_llama and jax_llama both receive. Set any of these under params, or sweep it.
flags: none
args:
  model:
    n_layers: ${model.n_layers}
    width: ${model.width}
    n_heads: ${model.n_heads}
    mlp_multiple: ${model.mlp_multiple}
    hadamard_block: ${model.hadamard_block}
    init: ${model.init}
  n_params: ${oc.select:n_params,${oc.select:model.n_params}}
  data: ${data}
  steps: ${steps}
  lr: ${lr}
  batch_size: ${batch_size}
  seq_len: ${seq_len}
  seed: ${seed}
  sources: ${sources}
  unique_tokens: ${unique_tokens}
  experts: ${experts}
  top_k: ${top_k}
  balance_loss: ${balance_loss}
  bits: ${bits}
  w_bits: ${w_bits}
  a_bits: ${a_bits}
  quantizer: ${quantizer}
  w_format: ${w_format}
  a_format: ${a_format}
  g_format: ${g_format}
  g_rounding: ${g_rounding}
  group_size: ${group_size}
  optimizer: ${optimizer}
  muon_momentum: ${muon_momentum}
  beta1: ${beta1}
  beta2: ${beta2}
  weight_decay: ${weight_decay}
  grad_clip: ${grad_clip}
  z_loss: ${z_loss}
  schedule: ${schedule}
  warmup_steps: ${warmup_steps}
  decay_steps: ${decay_steps}
  final_lr_ratio: ${final_lr_ratio}
  tie_embeddings: ${tie_embeddings}
  init_from: ${init_from}
  train_only: ${train_only}
  eval_tokens: ${eval_tokens}
  precision: ${precision}
  grad_accum: ${grad_accum}
  device: ${device}
  log_every: ${log_every}
  eval_every: ${eval_every}
  checkpoint_seconds: ${checkpoint_seconds}

defaults:
  model: {mlp_multiple: 256, hadamard_block: 128, init: normal}
  data: {kind: stdlib}
  batch_size: 16
  seq_len: 32
  seed: 0
  sources: null
  unique_tokens: null
  experts: 1
  top_k: 2
  balance_loss: 0.01
  bits: 16
  w_bits: null
  a_bits: null
  quantizer: half_hadamard_trust
  w_format: none
  a_format: none
  g_format: none
  g_rounding: stochastic
  group_size: null
  optimizer: adamw
  muon_momentum: 0.95
  beta1: 0.9
  beta2: null
  weight_decay: 0.1
  grad_clip: 1
  z_loss: 0
  schedule: cosine
  warmup_steps: null
  decay_steps: null
  final_lr_ratio: 0.1
  tie_embeddings: false
  init_from: null
  train_only: null
  eval_tokens: 16384
  precision: auto
  grad_accum: 1
  device: auto
  log_every: null
  eval_every: null
  checkpoint_seconds: 600

# Run ids rest on the defaults, so the better rounding is chosen here.
derive:
  g_rounding: '"stochastic" if g_format == "none" else "unbiased"'

volatile: [n_params, grad_accum, device, log_every, eval_every, checkpoint_seconds, compile, activation_checkpointing, fsdp, mesh]

branch:
  step: steps - (steps // 5 if decay_steps is None else decay_steps)
  trunk: {steps: "${run.step}", decay_steps: 0}
  args: {continue_from: "${run.parent}"}
  requires:
    - rule: schedule == "wsd"
      why: "only schedule: wsd has a constant rate followed by a cooldown; under cosine every step depends on the budget"
    - rule: warmup_steps is not None
      why: by default the warm-up is a tenth of the budget; set warmup_steps to one number
