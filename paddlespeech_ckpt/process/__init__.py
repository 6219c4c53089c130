"""This process: its rank, cores, threads and signals, and how it ends."""
