"""Fit the quantile and elementary functions in jaxcb/_blocks/sampling.py against SciPy's.

python experiments/fit_quantiles.py    # prints the coefficients and each fit's worst error
"""

import numpy as np
from scipy import special

REACH = 6.35
NORMAL_DEGREE = 11
# The degree in eta that goes with each power of 1 / shape, in the numerator and the denominator.
GAMMA_DEGREES = {
    "gamma": ((6, 5, 3, 1), (5, 3, 0)),
    "gamma for rewards": ((8, 6, 4, 3, 1), (4, 3, 1)),
}
# Box and Muller's: a function, the end of its range from 0, and the powers that fit it.
ELEMENTARY = {
    "cos(2 pi x)": (lambda x: np.cos(2 * np.pi * x), 0.5, range(0, 12, 2)),
    "sin(2 pi x)": (lambda x: np.sin(2 * np.pi * x), 0.5, range(1, 12, 2)),
    "-4 atanh(x) / x": (lambda x: -4 * np.arctanh(x) / x, 3 - 8**0.5, range(0, 6, 2)),
}


def minimax(basis, target, steps):
    """Lawson's iteration: least squares, reweighted towards the greatest errors."""
    weights, sizes = np.ones(len(target)), np.abs(basis).max(0)
    for _ in range(steps):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis / sizes * root[:, None], target * root)[0] / sizes
        weights = weights * np.abs(basis @ solution - target)
        weights = weights / weights.mean() + 1e-9
    return solution


def fit_normal():
    """`z / (1 - 2p)` as a polynomial in `sqrt(4 - log(4 p (1 - p))) - 2.5`, for a tail `p`."""
    z = np.linspace(1e-3, REACH, 600)
    tail = special.ndtr(-z)
    warped = np.sqrt(4 - np.log(4 * tail * (1 - tail))) - 2.5
    weight = 1 / (1 + (z / 4) ** 4)
    basis = (1 - 2 * tail)[:, None] * warped[:, None] ** np.arange(NORMAL_DEGREE + 1)
    solution = minimax(basis * weight[:, None], z * weight, 40)
    return solution, np.abs(basis @ solution - z).max()


def fit_elementary(function, end, powers):
    x = np.linspace(0, end, 600)[1:]
    basis = x[:, None] ** np.array(powers)
    solution = minimax(basis, function(x), 40)
    return solution, np.abs(basis @ solution - function(x)).max()


def fit_gamma(numerator_degrees, denominator_degrees):
    """`log(x / shape) - eta` as a ratio of polynomials in `eta = z / sqrt(shape)` and 1 / shape."""
    grids = np.meshgrid(REACH * np.cos(np.linspace(0, np.pi, 90)), np.linspace(0.02, 1, 25))
    z, root = (grid.ravel() for grid in grids)
    shape, eta = root**-2, z * root
    lower = special.gammaincinv(shape, special.ndtr(z))
    x = np.where(z < 0, lower, special.gammainccinv(shape, special.ndtr(-z)))
    target = np.log(x / shape) - eta
    # Errors are measured in z, which is what moves a probability.
    per_z = np.exp(shape * np.log(x) - x - special.gammaln(shape) + z * z / 2) * np.sqrt(2 * np.pi)
    weight = per_z / (1 + (z / 3) ** 4)

    def terms(degrees, fixed):
        powers = [(i, j) for j, degree in enumerate(degrees) for i in range(degree + 1)]
        return np.stack([eta**i / shape**j for i, j in powers[fixed:]], 1)

    above, below = terms(numerator_degrees, 2), terms(denominator_degrees, 1)
    denominator = np.ones_like(z)
    for _ in range(4):
        basis = np.hstack([above, -below * target[:, None]]) * (weight / denominator)[:, None]
        top, bottom = np.split(minimax(basis, target * weight / denominator, 10), [above.shape[1]])
        denominator = 1 + below @ bottom
    error = np.abs((above @ top / denominator - target) * per_z).max()
    return rows([0, 0, *top], numerator_degrees), rows([1, *bottom], denominator_degrees), error


def rows(values, degrees):
    return np.split(values, np.cumsum(np.add(degrees, 1))[:-1])


def spell(values):
    return f"({', '.join(f'{value:.9g}' for value in values)})"


if __name__ == "__main__":
    coefficients, error = fit_normal()
    print(f"normal, worst error in z {error:.1e}\n{spell(coefficients)}")
    for name, problem in ELEMENTARY.items():
        coefficients, error = fit_elementary(*problem)
        print(f"{name}, worst error {error:.1e}\n{spell(coefficients)}")
    for name, degrees in GAMMA_DEGREES.items():
        *tables, error = fit_gamma(*degrees)
        print(f"{name}, worst error in z {error:.1e}")
        for table in tables:
            print(*map(spell, table), sep=",\n", end=",\n\n")
