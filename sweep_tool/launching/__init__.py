"""Previewing, launching, waiting, cancelling and cleaning."""
