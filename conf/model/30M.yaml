# The shape, learning rate and budget of QuEST's 30M model (Panferov et al. 2025).
n_params: 30482560
n_layers: 6
width: 640
n_heads: 5
mlp_multiple: 256
hadamard_block: 128
init: normal
base_lr: 0.0012
base_tokens: 3e9
