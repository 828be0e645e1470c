"""A cohort in which linear models fail: both the treatment and the outcome depend on x².

It prints each learner's estimate of an effect of 1, and draws curved.png with matplotlib.
"""

import matplotlib.pyplot as plt
import numpy as np

import paribus

random = np.random.default_rng(1)
x = random.uniform(-2, 2, 2000)
t = random.logistic(size=2000) < 0.7 * (x**2 - 4 / 3)
y = t + x**2 + random.normal(size=2000)
cohort = {"x": x, "t": t, "y": y}
roles = {"treatment": "t", "outcome": "y", "covariates": "x"}

linear = paribus.estimate(cohort, **roles, estimator=["gformula", "aipw"]).estimates
effects = {"linear g-formula": linear[0], "linear, doubly robust": linear[1]}
for learner in ("forest", "boosting", "gp", "tarnet", "cfr"):
    result = paribus.estimate(cohort, **roles, estimator="aipw", learner=learner)
    effects[learner] = result.estimates[0]

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
grid = np.linspace(-2, 2, 200)
lines = {"glm": "--", "gp": "-"}
fits = {each: paribus.cate(cohort, **roles, learner=each, predict={"x": grid}) for each in lines}
for arm, rows, colour in (("treated", t, "#c4571d"), ("control", ~t, "#2667a0")):
    left.plot(x[rows], y[rows], ".", color=colour, markersize=2.5, alpha=0.3)
    for learner, style in lines.items():
        means = fits[learner].rows[f"mean_{arm}"]
        left.plot(grid, means, style, color=colour, label=f"{arm}, {learner}")
left.set(xlabel="x", ylabel="y", ylim=(-3, 9))
left.legend(frameon=False, ncols=2, loc="upper center", fontsize=9)

for name, effect in effects.items():
    print(f"{name:22}{effect['estimate']:.2f} ({effect['lower']:.2f} to {effect['upper']:.2f})")
    right.plot([effect["lower"], effect["upper"]], [name, name], color="black")
    right.plot(effect["estimate"], name, "o", color="black")
right.axvline(1, linestyle="--", color="grey")
right.set(xlabel="Average effect and 95% interval (the truth is 1)")
right.invert_yaxis()
for panel in (left, right):
    panel.spines[["top", "right"]].set_visible(False)
figure.savefig("curved.png", dpi=110)
