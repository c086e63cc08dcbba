"""Strategies choose runs from results. A history goes in and the wanted runs come out; nothing here writes."""
