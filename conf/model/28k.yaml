n_params: 27792
n_layers: 1
width: 48
n_heads: 2
mlp_multiple: 16
hadamard_block: 16
init: fan_in
base_lr: 0.01
