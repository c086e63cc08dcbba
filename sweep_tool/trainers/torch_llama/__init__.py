"""A Llama with quantization-aware training, in PyTorch."""
