"""Handing a study over: `sweep pack` and `sweep unpack`."""
