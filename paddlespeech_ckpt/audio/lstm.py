"""An LSTM's step in NumPy, for the small networks that run without Paddle."""

import numpy as np


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)  # Unlike the form with exp, it cannot overflow.


def lstm_step(gates: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the new hidden state and cell. `gates` is [4, *cell.shape], in PyTorch's order."""
    admit, keep, _, emit = sigmoid(gates)
    cell = keep * cell + admit * np.tanh(gates[2])
    return emit * np.tanh(cell), cell
