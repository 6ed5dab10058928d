"""One home for each kind of model. `docs/architecture.md` says how to add one."""

from stepsel.fitting.registry import register

register("stepsel.families.linear.least_squares:LeastSquares")
register("stepsel.families.glm.quasi:Quasi")  # before Glm, which takes any statsmodels GLM
register("stepsel.families.glm.generalised:Glm")
register("stepsel.families.negative_binomial:NegativeBinomial")
register("stepsel.families.ordinal.cumulative:Cumulative")
register("stepsel.families.multinomial.baseline_logits:BaselineLogits")
register("stepsel.families.cox.proportional_hazards:Cox")
register("stepsel.families.foreign:Foreign")  # last, since it takes any other statsmodels likelihood
