"""The experiments of the two papers, run again."""
