# The shape, learning rate and budget of QuEST's 50M model (Panferov et al. 2025).
n_params: 49556736
n_layers: 7
width: 768
n_heads: 6
mlp_multiple: 256
hadamard_block: 128
init: normal
base_lr: 0.0012
base_tokens: 5e9
