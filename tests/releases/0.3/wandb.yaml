program: train.py
method: grid
parameters:
  lr: {values: [0.1, 0.2]}
  net: {parameters: {depth: {value: 2}}}
