"""A plain solver in NumPy, which standardises as glmnet does."""

import numpy as np
from scipy.special import expit


def lasso(x, y, w, penalty, family="binomial", spared=(), time=1):
    """A function from rows to means. Each Newton step is solved exactly on a guess at the signs,
    which descent by coordinates improves until they are right."""
    w = w / w.sum()
    centre = w @ x
    spread = np.sqrt(w @ (x - centre) ** 2)
    spread[spread < 1e-9] = np.inf
    standard = lambda rows: np.column_stack([np.ones(len(rows)), (rows - centre) / spread])  # noqa: E731
    z = standard(x)
    bounds = np.r_[0, [0 if j in spared else penalty for j in range(x.shape[1])]]
    mean = {"binomial": expit, "poisson": np.exp, "gaussian": lambda eta: eta}[family]
    beta = np.zeros(z.shape[1])
    for _ in range(50):
        m = time * mean(z @ beta)
        curvature = {"binomial": m * (1 - m), "poisson": m, "gaussian": 1}[family]
        hessian = z.T @ (z * (w * curvature)[:, None]) + 1e-13 * np.eye(len(beta))
        target, before = z.T @ (w * (y - m)) + hessian @ beta, beta.copy()
        for _ in range(500):
            for j, line in enumerate(hessian):
                pull = target[j] - line @ beta + line[j] * beta[j]
                beta[j] = np.sign(pull) * max(abs(pull) - bounds[j], 0) / line[j]
            on, exact = beta != 0, np.zeros_like(beta)
            exact[on] = np.linalg.solve(hessian[on][:, on], (target - bounds * np.sign(beta))[on])
            if (exact * beta * bounds >= 0).all():
                beta = exact
                if (abs(target - hessian @ beta) <= bounds + 1e-9).all():
                    break
        if abs(z @ (beta - before)).max() < 1e-7:
            return lambda rows: mean(standard(rows) @ beta)
    raise AssertionError("the reference did not converge")
