defaults: [small, _self_]
n_params: 4k
