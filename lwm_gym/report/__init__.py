"""Tables, plots and videos, as one self-contained page and as JSON and CSV."""
