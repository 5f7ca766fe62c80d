"""The built-in proposers, one a file.

Each is a function of a workshop, a view, a random generator and a level of thoroughness from 0 to
4. It yields right-hand sides for the view, or offers whole forms to the workshop itself.
"""
