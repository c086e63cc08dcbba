# The shape, learning rate and budget of QuEST's 1700M model (Panferov et al. 2025).
n_params: 1734192768
n_layers: 20
width: 2688
n_heads: 21
mlp_multiple: 256
hadamard_block: 128
init: normal
base_lr: 3.75e-5
base_tokens: 10.75e9
