n_params: 6984
n_layers: 1
width: 24
n_heads: 2
mlp_multiple: 16
hadamard_block: 8
init: fan_in
base_lr: 0.015
