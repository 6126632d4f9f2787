"""The HTML, CSS and JavaScript that `page.py` joins into one page."""
