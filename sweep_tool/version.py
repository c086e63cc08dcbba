__version__ = "0.4.0"


# Raise this when a change to a built-in trainer alters its results. Launches then ask before they reuse older runs.
BUILT_IN_TRAINERS = "1"
