defaults: [shared/llama, _self_]

command: ["${python}", -m, sweep_tool.trainers.jax_llama]
launcher: {kind: jax, skip_if_single: true}
args:
  mesh: ${oc.select:mesh}
