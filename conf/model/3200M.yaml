# The shape, learning rate and budget of QuEST's 3200M model (Panferov et al. 2025).
n_params: 3171068928
n_layers: 28
width: 3072
n_heads: 24
mlp_multiple: 256
hadamard_block: 128
init: normal
base_lr: 7.5e-5
base_tokens: 20e9
