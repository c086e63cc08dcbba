n_params: 201088
n_layers: 1
width: 128
n_heads: 4
mlp_multiple: 16
hadamard_block: 32
init: fan_in
base_lr: 0.005
