"""Records to R-style text, HTML, LaTeX and plots."""
