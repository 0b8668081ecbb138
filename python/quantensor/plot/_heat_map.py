"""Draws one matrix on a diverging scale, with its names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quantensor._frames import as_covariate_frame, is_missing
from quantensor._validate import Array
from quantensor.plot._axes import name_ticks

Names = Sequence[Any] | None


def colour_limit(*matrices: Array) -> float:
    return max(float(np.abs(np.nan_to_num(matrix)).max()) for matrix in matrices) or 1.0


def _network_codes(networks: Any) -> tuple[list[Any], Any]:
    """The networks in their declared or sorted order, and each region's position among them."""
    labels, frame = np.asarray(networks).tolist(), as_covariate_frame(networks)
    if any(map(is_missing, labels)):
        raise ValueError("networks has missing labels; give every region one, such as 'other'")
    is_category = frame is not None and frame.kinds() == ["category"]
    names = frame.categories(0) if frame and is_category else sorted(set(labels))
    positions = {str(name): position for position, name in enumerate(names)}
    return names, np.array([positions[str(label)] for label in labels])


def heat_map(ax: Any, matrix: Array, limit: float, labels: Sequence[Names], networks: Any) -> Any:
    """`labels` names the rows and the columns. With `networks`, their blocks are named instead."""
    for length, own in zip(matrix.shape, labels, strict=True):
        for given in own, networks:
            if given is not None and len(given) != length:
                raise ValueError(f"got {len(given)} names for a matrix of shape {matrix.shape}")
    positions = None
    if networks is not None:
        names, codes = _network_codes(networks)
        order, edges = np.argsort(codes, kind="stable"), np.r_[0, np.bincount(codes).cumsum()] - 0.5
        matrix, labels = matrix[np.ix_(order, order)], [names, names]
        positions = (edges[1:] + edges[:-1]) / 2
        for edge in edges[1:-1]:
            ax.axhline(edge, color="grey", linewidth=0.5)
            ax.axvline(edge, color="grey", linewidth=0.5)
    aspect = "equal" if matrix.shape[0] == matrix.shape[1] else "auto"
    image = ax.imshow(
        matrix, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect=aspect, interpolation="none"
    )
    for axis, own in zip((ax.yaxis, ax.xaxis), labels, strict=True):
        name_ticks(axis, own, positions)
    return image
