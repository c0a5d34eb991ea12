"""Rerun the papers' experiments, and rewrite their tables and figures under docs/."""

from scripts import pages
from scripts.experiments import applications, patches, recognition

pages.main(
    __doc__,
    {
        "patches": patches.figures_and_table,
        "cascades": applications.cascades,
        "learners": applications.trackers,
        "recognition": recognition.paper_tables,
        "defaults": recognition.defaults,
    },
)
