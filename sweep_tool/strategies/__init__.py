"""Strategies that choose runs from results: plain records in, parameters out."""
