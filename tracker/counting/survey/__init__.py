"""What makes a count a survey: its clock, totals and page, and going on after a stop."""
