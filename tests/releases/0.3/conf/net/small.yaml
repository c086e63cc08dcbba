n_params: 1k
width: 8
