task: typos
custom_dataset: !function questions.typos
test_split: test
output_type: multiple_choice
doc_to_text: "    return"
doc_to_choice: choices
doc_to_target: answer
metric_list: [{metric: acc, aggregation: mean, higher_is_better: true}]
