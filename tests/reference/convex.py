"""The convex objective on unstandardised data, and its optimum by general solvers."""

import warnings
from dataclasses import asdict, dataclass, field

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.optimize import linprog


def check_loss(residuals, quantile):
    return np.maximum(quantile * residuals, (quantile - 1) * residuals)


def unfold(tensor, mode):
    return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)


def outer_products(x):
    """The quadratic model's matrices, written out."""
    augmented = np.column_stack([np.ones(len(x)), x])
    return np.einsum("ij,ik->ijk", augmented, augmented)


@dataclass
class Objective:
    """Named as the estimators' parameters are."""

    quantile: float = 0.5
    loss: str = "quantile"
    alpha_nuclear: float = 0.0
    alpha_l1: float = 0.0
    alpha_l2: float = 0.0
    l1_weights: np.ndarray | None = None
    hierarchical: bool = False
    fit_intercept: bool = True


@dataclass
class Problem:
    structure: str  # "linear", "quadratic" or "tensor"
    X: np.ndarray
    y: np.ndarray
    objective: Objective = field(default_factory=Objective)
    sample_weight: np.ndarray | None = None
    covariates: np.ndarray | None = None

    def parameters(self):
        """Those that differ from the defaults, and the penalties."""
        given, defaults = asdict(self.objective), asdict(Objective())
        always = ["alpha_l1"] if self.structure == "linear" else ["alpha_l1", "alpha_nuclear"]
        changed = [name for name in given if not np.array_equal(given[name], defaults[name])]
        return {name: given[name] for name in always + changed} | {"standardize": False}

    @property
    def tensors(self):
        return outer_products(self.X) if self.structure == "quadratic" else self.X

    @property
    def weights(self):
        weights = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        return weights / weights.sum()

    @property
    def free_columns(self):
        ones = np.ones((len(self.y), int(self.objective.fit_intercept)))
        return ones if self.covariates is None else np.column_stack([ones, self.covariates])

    def lasso_weights(self, shape):
        given = self.objective.l1_weights
        weights = np.ones(shape) if given is None else np.array(given, dtype=float)
        if self.objective.hierarchical:
            weights[0, :] = weights[:, 0] = 0
        return weights

    def groups(self, shape):
        """Multiplies the coefficient so that each row is one group of the hierarchy."""
        factors = np.ones(shape)
        factors[0, 1:], factors[1:, 0] = 0, np.sqrt(2)
        return factors

    def value(self, coef, free):
        """The objective at a coefficient and at the intercept and covariates' coefficients."""
        o = self.objective
        r = self.y - np.tensordot(self.tensors, coef, coef.ndim) - self.free_columns @ free
        total = self.weights @ (check_loss(r, o.quantile) if o.loss == "quantile" else r**2 / 2)
        total += o.alpha_l1 * np.sum(self.lasso_weights(coef.shape) * abs(coef))
        total += o.alpha_l2 * np.sum(coef**2) / 2
        if o.alpha_nuclear:
            norms = [np.linalg.norm(unfold(coef, k), "nuc") for k in range(coef.ndim)]
            total += o.alpha_nuclear * np.mean(norms)
        if o.hierarchical:
            total += o.alpha_l1 * np.linalg.norm(self.groups(coef.shape) * coef, axis=1).sum()
        return total

    def value_of(self, model):
        intercept = [model.intercept_] if self.objective.fit_intercept else []
        return self.value(model.coef_, np.r_[intercept, model.covariate_coef_])

    def program(self):
        """The CVXPY problem, with its coefficient (flat) and its unpenalised variables."""
        o, tensors = self.objective, self.tensors
        shape, design = tensors.shape[1:], tensors.reshape(len(tensors), -1)
        index = np.arange(design.shape[1]).reshape(shape)
        symmetric = self.structure == "quadratic"
        # A symmetric matrix has one variable for each pair of mirror entries.
        _, owner = np.unique(
            np.minimum(index, index.T) if symmetric else index, return_inverse=True
        )
        spread = sparse.csr_array((np.ones(index.size), (index.ravel(), owner.ravel())))
        variables, free = cp.Variable(spread.shape[1]), cp.Variable(self.free_columns.shape[1] + 1)
        coef = spread @ variables
        padded = np.column_stack([self.free_columns, np.zeros(len(self.y))])
        r = self.y - (design @ spread) @ variables - padded @ free
        constraints = []
        if o.loss == "quantile":
            above, below = cp.Variable(r.size, nonneg=True), cp.Variable(r.size, nonneg=True)
            constraints.append(r == above - below)
            total = self.weights @ (o.quantile * above + (1 - o.quantile) * below)
        else:
            total = cp.sum_squares(cp.multiply(np.sqrt(self.weights), r)) / 2
        if o.alpha_l1:
            total += o.alpha_l1 * (self.lasso_weights(shape).ravel() @ spread) @ cp.abs(variables)
        if o.alpha_l2:
            total += o.alpha_l2 * cp.sum_squares(coef) / 2
        if o.alpha_nuclear and symmetric:
            # Half the size of the cone that normNuc builds.
            matrix, negative = cp.reshape(coef, shape, "C"), cp.Variable(shape, PSD=True)
            constraints.append(matrix + negative >> 0)
            total += o.alpha_nuclear * cp.trace(matrix + 2 * negative)
        elif o.alpha_nuclear:
            unfoldings = [unfold(index, k) for k in range(len(shape) if len(shape) > 2 else 1)]
            norms = [cp.normNuc(cp.reshape(coef[u.ravel()], u.shape, "C")) for u in unfoldings]
            total += o.alpha_nuclear * sum(norms) / len(norms)
        if o.hierarchical:
            rows = cp.multiply(self.groups(shape), cp.reshape(coef, shape, "C"))
            total += o.alpha_l1 * cp.sum(cp.norm(rows, axis=1))
        return cp.Problem(cp.Minimize(total), constraints), coef, free

    def solve(self, solver="CLARABEL", **options):
        """The objective at a general solver's answer, and the solver's own seconds."""
        program, coef, free = self.program()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # any answer is an upper bound, accurate or not
            program.solve(solver=solver, **options)
        if coef.value is None:
            raise cp.SolverError(program.status)
        stats = program.solver_stats
        value = self.value(coef.value.reshape(self.tensors.shape[1:]), free.value[:-1])
        return value, stats.solve_time + (stats.setup_time or 0)

    def solve_linear_programme(self):
        """The optimum by HiGHS, for the check loss with at most a lasso, from the dual problem."""
        o, design = self.objective, self.tensors.reshape(len(self.y), -1)
        limit = o.alpha_l1 * self.lasso_weights(self.tensors.shape[1:]).ravel()
        result = linprog(
            -self.y,
            A_ub=np.vstack([design.T, -design.T]),
            b_ub=np.r_[limit, limit],
            A_eq=self.free_columns.T,
            b_eq=np.zeros(self.free_columns.shape[1]),
            bounds=np.outer(self.weights, [o.quantile - 1, o.quantile]),
        )
        return -result.fun
