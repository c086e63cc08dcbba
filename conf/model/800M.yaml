# The shape, learning rate and budget of QuEST's 800M model (Panferov et al. 2025).
n_params: 822151168
n_layers: 16
width: 2048
n_heads: 16
mlp_multiple: 256
hadamard_block: 128
init: normal
base_lr: 7.5e-5
base_tokens: 80e9
