# Made by: sweep data prepare allenai/c4 --config en -o data/c4
kind: tokens
train: ${paths.c4}/train.bin
val: ${paths.c4}/val.bin
dtype: uint16
vocab_size: 50304
