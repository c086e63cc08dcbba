"""The Chinchilla law with one exponent for both terms."""

from sweep_tool.laws.terms import SumOfTerms, Term


class Tied(SumOfTerms):
    formula = "E + A / N^alpha + B / D^alpha"
    terms = (Term("A", "N", "alpha"), Term("B", "D", "alpha"))
