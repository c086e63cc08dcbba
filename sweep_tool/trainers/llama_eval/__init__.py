"""What is done with a trained built-in Llama: quantizing it, evaluating it and exporting it."""
