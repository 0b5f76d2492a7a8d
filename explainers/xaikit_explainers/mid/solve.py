"""From the moments to MID's coefficients: smoothed, centred, and unique."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

import xaikit as xk
from xaikit_explainers.mid.design import Design
from xaikit_explainers.mid.moments import Moments

_EMPTY_MASS = 1e-7
_RANK_TOLERANCE = 1e-10


@dataclass(frozen=True)
class _Grid:
    """One term's coefficients, as the cells of a grid with one or two axes."""

    axes: tuple[xk.Axis, ...]
    mass: xk.Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def filled(self) -> xk.Bools:
        return self.mass > _EMPTY_MASS

    def neighbours(self) -> list[tuple[xk.Ints, xk.Ints]]:
        """List, for each ordered axis, every cell with each cell next to it along that axis."""
        cells = np.arange(len(self.mass)).reshape(self.shape)
        links = []
        for dimension, axis in enumerate(self.axes):
            if axis.ordered_size > 1:
                line = np.moveaxis(cells, dimension, 0)[: axis.ordered_size]
                below, above = line[:-1].ravel(), line[1:].ravel()
                links.append((np.concatenate([below, above]), np.concatenate([above, below])))
        return links

    def free_directions(self) -> xk.Floats:
        """Span the centred coefficients, orthonormally under Σdβ², with zeros in empty cells."""
        cells = np.flatnonzero(self.filled)
        root = np.sqrt(self.mass[cells])
        if len(self.axes) == 1:
            lines = np.ones((1, len(cells)))
        else:
            places = np.unravel_index(cells, self.shape)
            lines = np.vstack([place == np.unique(place)[:, None] for place in places])
        constraints = lines * root
        constraints /= np.linalg.norm(constraints, axis=1, keepdims=True)
        # The rank depends on which cells are filled, not on their mass, however uneven.
        rank = np.linalg.matrix_rank(lines.astype(np.float64))
        directions = np.zeros((len(self.mass), len(cells) - rank))
        directions[cells] = np.linalg.svd(constraints)[2][rank:].T / root[:, None]
        return directions

    def roughness(self, directions: xk.Floats) -> xk.Floats:
        """Return R as a quadratic form in the weights of these directions."""
        form = np.zeros((directions.shape[1],) * 2)
        for cell, beside in self.neighbours():
            both = self.filled[cell] & self.filled[beside]
            bends = np.zeros_like(directions)
            np.add.at(bends, cell[both], directions[cell[both]] - directions[beside[both]])
            form += bends.T @ (self.mass[:, None] * bends)
        return form

    def fill_empty(self, coefficients: xk.Floats) -> xk.Floats:
        """Make each empty cell the mean of its neighbours; 0 if they lead to no filled cell."""
        links = self.neighbours()
        if self.filled.all() or not links:
            return coefficients
        cell, beside = np.concatenate(links, axis=1)
        adjacent = sparse.csr_array((np.ones(len(cell)), (cell, beside)), (len(self.mass),) * 2)
        _, region = csgraph.connected_components(adjacent, directed=False)
        empty = np.flatnonzero(~self.filled & np.isin(region, region[self.filled]))
        if len(empty):
            laplacian = sparse.diags_array(adjacent.sum(axis=1)) - adjacent
            system = laplacian.tocsr()[empty][:, empty]
            coefficients[empty] = spsolve(system.tocsc(), (adjacent @ coefficients)[empty])
        return coefficients


def solve(design: Design, moments: Moments, smoothing: float) -> list[xk.Term]:
    """Return the centred terms that minimise the squared error plus `smoothing` × roughness."""
    spans = design.spans
    grids = [
        _Grid(axes, moments.mass[span]) for axes, span in zip(design.terms, spans, strict=True)
    ]
    bases = [grid.free_directions() for grid in grids]
    bounds = np.cumsum([0] + [basis.shape[1] for basis in bases])
    free = [slice(*pair) for pair in itertools.pairwise(bounds)]

    def reduce(table: xk.Floats) -> xk.Floats:
        reduced = np.empty((bounds[-1], *table.shape[1:]))
        for basis, span, part in zip(bases, spans, free, strict=True):
            reduced[part] = basis.T @ table[span]
        return reduced

    system = reduce(reduce(moments.gram).T)
    if smoothing > 0:
        for grid, basis, part in zip(grids, bases, free, strict=True):
            system[part, part] += smoothing * grid.roughness(basis)
    solution = _least_norm_solution(system, reduce(moments.cross))
    return [
        xk.Term(grid.axes, grid.fill_empty(basis @ solution[part]).reshape(grid.shape))
        for grid, basis, part in zip(grids, bases, free, strict=True)
    ]


def _least_norm_solution(system: xk.Floats, right: xk.Floats) -> xk.Floats:
    """Solve a semi-definite system by pivoted Cholesky, which reveals its rank. Overwrites it."""
    if len(right) == 0:
        return right
    # In these coordinates the data's part of the diagonal is at most 1.
    factor, pivots, rank, _ = linalg.lapack.dpstrf(
        system.T, tol=_RANK_TOLERANCE, lower=True, overwrite_a=True
    )
    order = pivots - 1
    kept = factor[:rank, :rank]
    solution = np.zeros(len(right))
    solution[:rank] = linalg.cho_solve((kept, True), right[order[:rank]], check_finite=False)
    if rank < len(right):
        ties = linalg.solve_triangular(
            kept, factor[rank:, :rank].T, lower=True, trans="T", check_finite=False
        )
        null_space = np.linalg.qr(np.vstack([-ties, np.eye(len(right) - rank)]))[0]
        solution -= null_space @ (null_space.T @ solution)
    return solution[np.argsort(order)]
