"""Laws that textbooks name: reading them, matching them to a table, and trying them."""
