# Flan-T5 XXL with DeepSpeed on two nodes, at three learning rates.
# As in the sample, the rate is constant: the schedule in deepspeed_file begins and ends at the full rate.
trainer: deepspeed_t5
paths: {code: ../t5_code, train: ../datasets/training, test: ../datasets/test, upload: "s3://my-bucket/flan-t5"}
params: {model_id: google/flan-t5-xxl, micro_batch_size: 1, deepspeed_file: sweeps/data/zero3_bf16.json}
grid:
  lr: [3e-5, 1e-4, 3e-4]
resources: {nodes: 2, gpus: 8, cpus: 32, time: 2h}
metric: eval_loss
