# The shape, learning rate and budget of QuEST's 430M model (Panferov et al. 2025).
n_params: 443068288
n_layers: 13
width: 1664
n_heads: 13
mlp_multiple: 256
hadamard_block: 128
init: normal
base_lr: 0.00015
base_tokens: 43e9
