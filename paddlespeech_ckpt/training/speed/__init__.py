"""Where the time of a step goes, and what to change. The profiler and the notice share it."""
