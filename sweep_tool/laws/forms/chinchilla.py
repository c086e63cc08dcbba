"""The law of Hoffmann et al. 2022."""

from sweep_tool.laws.terms import SIZE_TERM, TOKENS_TERM, SumOfTerms


class Chinchilla(SumOfTerms):
    formula = "E + A / N^alpha + B / D^beta"
    terms = (SIZE_TERM, TOKENS_TERM)
