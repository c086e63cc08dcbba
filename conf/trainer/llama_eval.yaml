# Loads a built-in Llama, quantizes its weights if asked to, and reports val_loss. Use it in a sweep with `from`.
command: ["${python}", -m, sweep_tool.trainers.llama_eval]
flags: none
args:
  checkpoint: ${checkpoint}
  w_bits: ${w_bits}
  w_format: ${w_format}
  group_size: ${group_size}
  method: ${method}
  calibration_tokens: ${calibration_tokens}
  data: ${oc.select:data}
  eval_tokens: ${oc.select:eval_tokens}
  eval_batch_size: ${oc.select:eval_batch_size}
  device: ${device}

defaults:
  w_bits: 16
  w_format: none
  group_size: null
  method: rtn
  calibration_tokens: 16384
  device: auto

volatile: [eval_batch_size, device]
