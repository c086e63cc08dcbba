"""`notify`: works out what is new in a sweep, and tells the user once. Workers and launches run it as a program."""
