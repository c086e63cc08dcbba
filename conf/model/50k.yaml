n_params: 50368
n_layers: 1
width: 64
n_heads: 4
mlp_multiple: 16
hadamard_block: 16
init: fan_in
base_lr: 0.008
