"""Scores as tables, charts and one self-contained page. Charts and the page need the `bench` extra."""
