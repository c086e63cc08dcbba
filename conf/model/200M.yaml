# The shape, learning rate and budget of QuEST's 200M model (Panferov et al. 2025).
n_params: 203188480
n_layers: 10
width: 1280
n_heads: 10
mlp_multiple: 256
hadamard_block: 128
init: normal
base_lr: 0.0003
base_tokens: 20e9
