# English to Dutch with a Flax UL2, at three learning rates.
# UNVERIFIED: the trainer's metric patterns. No metric is required here, so that a wrong pattern fails no run.
trainer: flax_translation
paths: {code: ../flax_s2s, dataset: ../datasets/nedd_x_dataset.py, cache: ../cache}
params:
  base_model: yhavinga/ul2-base-nl36-dutch
  source_lang: en
  target_lang: nl
  dataset_config: voc8k_beta_3buf
  max_length: 370
  epochs: 2
  label_smoothing: 0.11
grid:
  lr: [3e-4, 9e-4, 2e-3]
resources: {cpus: 8, time: 2d}
