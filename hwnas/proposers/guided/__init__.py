from hwnas.proposers.guided.proposer import Guided

__all__ = ["Guided"]
