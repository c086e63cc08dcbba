"""Two tiny benchmarks about Python, which a model of a few thousand parameters can begin to answer."""

import builtins
import keyword
import random

import datasets

WORDS = sorted(word for word in {*keyword.kwlist, *dir(builtins), *dir(str), *dir(list)} if word.isalpha())
WORDS = [word for word in WORDS if 4 < len(set(word)) <= len(word) < 16]


def _questions(misspell):
    """Ask which of four spellings is the real word, three times for each word."""
    generator, rows = random.Random(0), []
    for word in WORDS * 3:
        choices = {word}
        while len(choices) < 4:
            choices.add(misspell(word, generator))
        choices = generator.sample(sorted(choices), 4)
        rows.append({"choices": choices, "answer": choices.index(word)})
    return {"test": datasets.Dataset.from_list(rows)}


def _swap_neighbours(word, generator):
    place = generator.randrange(len(word) - 1)
    return word[:place] + word[place + 1] + word[place] + word[place + 2 :]


def _replace_a_letter(word, generator):
    place = generator.randrange(len(word))
    return word[:place] + generator.choice("etaoinsr") + word[place + 1 :]


def swaps(**_):
    return _questions(_swap_neighbours)


def typos(**_):
    return _questions(_replace_a_letter)
