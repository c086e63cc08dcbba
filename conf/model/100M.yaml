# The shape, learning rate and budget of QuEST's 100M model (Panferov et al. 2025).
n_params: 102777856
n_layers: 8
width: 1024
n_heads: 8
mlp_multiple: 256
hadamard_block: 128
init: normal
base_lr: 0.0006
base_tokens: 10e9
