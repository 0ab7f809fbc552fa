"""Pictures as a network's inputs.

`settings` has what the user says of them, `layout` finds where a model's input has its rows, columns and
channels, `preparing` turns one picture into the model's numbers, and `samples` does so for many files.
"""
