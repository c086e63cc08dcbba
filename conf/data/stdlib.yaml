# The bytes of Python's standard library: about 8 MB that every machine has. They differ between Python versions.
kind: stdlib
