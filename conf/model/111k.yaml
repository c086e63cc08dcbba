n_params: 110880
n_layers: 1
width: 96
n_heads: 4
mlp_multiple: 16
hadamard_block: 32
init: fan_in
base_lr: 0.006
