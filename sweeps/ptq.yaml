# How much does quantizing after training cost? One launch trains pretrain.yaml too. Minutes on two cores.
from: pretrain.yaml
trainer: llama_eval
params: {checkpoint: "${parent.dir}"}

grid:
  w_bits: [3, 4, 5]
  method: [rtn, gptq]

resources: {cpus: 1, time: 10m}
metric: val_loss

# The law of Kumar et al. 2024, "Scaling Laws for Precision". C is the rise in loss at the middle of the grid.
fit:
  where: method == "gptq"
  loss: val_loss - parent.val_loss
  law: C * (tokens / 410e3)^gamma_D / (n_params / 13e3)^gamma_N * exp((4 - w_bits) / gamma_post)
  params: {C: [0.0001, 1], gamma_D: [0, 2], gamma_N: [-1, 2], gamma_post: [0.2, 5]}
