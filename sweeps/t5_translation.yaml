# Fine-tunes T5-small (a 240 MB download) on a few English-German pairs. Needs the extra: pip install '.[hf]'
# For real data, set train_file and val_file, or dataset: wmt/wmt16, dataset_config: de-en, source: translation.en, ...
trainer: hf_seq2seq
params:
  base_model: google-t5/t5-small
  train_file: sweeps/data/en_de_train.tsv
  val_file: sweeps/data/en_de_val.tsv
  prefix: "translate English to German: "
  steps: 20
  batch_size: 4
  max_length: 32
  beams: 2
  label_smoothing: 0.1
grid:
  lr: [1e-4, 1e-3]
resources: {time: 20m}
metric: {name: bleu, goal: max}
