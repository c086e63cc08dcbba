n_params: 3376
n_layers: 1
width: 16
n_heads: 2
mlp_multiple: 16
hadamard_block: 16
init: fan_in
base_lr: 0.02
