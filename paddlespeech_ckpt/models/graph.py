"""The former place of `tasks/graph.py`."""

from ..tasks.graph import MAIN_GRAPH, STREAMING_GRAPH, Graph

__all__ = ["MAIN_GRAPH", "STREAMING_GRAPH", "Graph"]
