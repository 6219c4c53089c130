"""`train --dry-run`: what a job will need. It writes no run."""
