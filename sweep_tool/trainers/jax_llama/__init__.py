"""The same Llama in JAX, on optax and Orbax."""
