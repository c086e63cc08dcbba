n_params: 13408
n_layers: 1
width: 32
n_heads: 2
mlp_multiple: 16
hadamard_block: 32
init: fan_in
base_lr: 0.012
