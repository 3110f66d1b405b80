"""Taking the text out of PDF and Word files, in processes of their own.

`processes` starts them, and each runs `worker`, which calls `pdf` or `word`. Those three import
nothing heavy, so that a process starts at once.
"""
