# nanochat's pretraining. Keep the sweep in its checkout, and prepare its data and tokenizer first.
# It works out its size from the depth, and its tokens from that, so both are read from its output. The size is that of
# its blocks' matrices, without embeddings. It does not save when it is stopped.
command: [python, -m, scripts.base_train]
launcher: {kind: torchrun, skip_if_single: true}
args:
  depth: ${depth}
  matrix-lr: ${oc.select:lr}
  num-iterations: ${oc.select:steps}
  target-flops: ${oc.select:flops}
  model-tag: ${run.dir}           # it joins this to its own folder, which an absolute path replaces
  save-every: 500
volatile: [save-every, sample-every]
roles: {matrix_lr: lr, total_batch_size: batch, target_flops: flops}
metrics:
  patterns:
    - '^step (?P<step>\d+)/\d+ .*?\| loss: (?P<loss>\S+)'
    - '^Step (?P<step>\d+) \| Validation bpb: (?P<val_bpb>\S+)'
    - '^Step (?P<step>\d+) \| CORE metric: (?P<core>\S+)'
    - '^transformer_matrices +: (?P<n_params>\S+)'
    - '^Total number of training tokens: (?P<tokens>\S+)'
resume:
  if_exists: ${run.dir}/optim_*_rank0.pt   # the last file of a checkpoint to be written
  args: {resume-from-step: "${run.wildcard}"}
finished: '^Total training time'
