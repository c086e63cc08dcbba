"""The built-in trainers: ordinary programs that know sweep only by its three environment variables."""
