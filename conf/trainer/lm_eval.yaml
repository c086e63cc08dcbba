# EleutherAI's lm-evaluation-harness. Each score becomes a column, such as hellaswag.acc_norm.
command: ["${python}", -m, sweep_tool.trainers.harness]
flags: none
args:
  checkpoint: ${checkpoint}
  tasks: ${tasks}
  include_path: ${oc.select:include_path}
  num_fewshot: ${oc.select:num_fewshot}
  limit: ${oc.select:limit}
  tokenizer: ${oc.select:tokenizer}
  eval_batch_size: ${oc.select:eval_batch_size}
  device: ${oc.select:device}

volatile: [eval_batch_size, device]
