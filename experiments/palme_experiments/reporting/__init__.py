"""Tables, and their Markdown, LaTeX, CSV, HTML and terminal forms."""
