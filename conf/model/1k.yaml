n_params: 1048
n_layers: 1
width: 8
n_heads: 1
mlp_multiple: 16
hadamard_block: 8
init: fan_in
base_lr: 0.025
