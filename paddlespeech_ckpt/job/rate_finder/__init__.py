"""`train --find-lr`: short trials at several learning rates, and the rate that they suggest."""
