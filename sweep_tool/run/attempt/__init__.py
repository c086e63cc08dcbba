"""One attempt at a run: its command, its processes, the guard over them, and how it ended."""
