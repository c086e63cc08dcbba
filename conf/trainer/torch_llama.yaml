defaults: [shared/llama, _self_]

command: ["${python}", -m, sweep_tool.trainers.torch_llama]
launcher: {kind: torchrun, skip_if_single: true}
args:
  compile: ${oc.select:compile}
  activation_checkpointing: ${oc.select:activation_checkpointing}
  fsdp: ${oc.select:fsdp}
