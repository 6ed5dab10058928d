"""Every tolerance that decides an answer, with its reason. Sizes of chunks and batches stand beside their code."""

import sys

EPS = sys.float_info.epsilon
# Below this a sum of squares or of weights has too few digits to divide by, and counts as zero.
UNDERFLOW = 1e-290
# Cross-products are formed only from sums of squares between these, which leave room to multiply and to subtract.
SMALLEST_SQUARES = 1e-250
LARGEST_SQUARES = 1e250

# Rank

# A column is aliased when less than this share of its length remains, as in R.
ALIASING = 1e-7
# The share of a product of variables that its margins may leave unexplained; just above the limit for aliasing.
LEAST_PRODUCT = 2e-7
# A column whose spread is below this share of its mean is constant: that much is the rounding of its entries.
ROUNDING = 8 * EPS
# A fit is perfect when less than this share of the response's length remains; QR leaves about 1e-15.
PERFECT = 1e-12
# This share of a column's squared length is what a sweep leaves of it when a resample lacks its level.
VANISHED = 1e-13
# A column's part in an exact dependency, when all have unit length. Below it the part is the aliasing limit's noise.
NEGLIGIBLE_PART = 1e-6
# A new row follows a dependency if it misses by less than this share of its parts: a hundred times the aliasing limit.
OFF_DEPENDENCY = 1e-5
# How close to 1 a leverage must be to count as 1; leverages are right to about 1e-13.
FULL_LEVERAGE = 1e-10
# A coded column is constant when less than this share of its length remains: sums over a million rows leave 1e-13.
LEVEL_ROUNDING = 1e-11
# An absorbed level is aliased when less than this share of its weight remains. One linking row leaves far more.
LEVEL_ALIASING = 1e-11
# Iterations on absorbed factors stop when the level sums that remain are this share of those they began with.
LEVEL_RESIDUAL = 1e-12
# Absorbed factors' free directions are found by iteration, so one counts only if its singular value is above this.
FREE_DIRECTION = 1e-4
# A robust variance below this share of the likelihood's is zero: a cross-product of scores is right to about 1e-15.
NO_VARIANCE = 1e-12

# Variance inflation. A method on cross-products loses as many digits as the largest inflation has, and QR half as many.

# Up to this, cross-products serve for coefficients that are reported: 13 digits remain. Past it QR takes over.
INFLATION_FOR_FITS = 1e3
# Up to this, cross-products serve for ranking models: 11 digits remain, which is one more than `TIE` needs.
INFLATION_FOR_RANKING = 1e5
# Up to this, an orthogonal factorisation is updated: 12 digits remain. Past it each move refactorises.
INFLATION_FOR_UPDATES = 1e8
# Exact search without its relaxation loses half as many, counted from the total sum of squares: so it takes this times
# the share of that sum which is left.
INFLATION_OVER_RSS = 1e14
# A difference of squares that falls below this share has lost 4 digits, and is computed again from the vectors.
CANCELLATION = 1e-4

# Choosing

# Criteria this close, relative to their size, tie. Rounding stays below it, and no real difference does.
TIE = 1e-10
# Exact search raises by this share the loss of a model that keeps the later of two aliased terms, so that it loses the
# tie. That is above rounding, and below `TIE`.
ALIASED_HANDICAP = 1e-11
# A move that raised the criterion by more than this is undone; the figure is R's.
WORSENED = 1e-7
# Results that are equal on paper, but were computed in different ways, agree within this share.
SAME_RESULT = 1e-9
# As that, for results of a few operations on the same numbers, where only rounding can part them.
SAME_ARITHMETIC = 1e-12

# Maximum likelihood

# A deviance has converged when Newton's method predicts a fall below this share of it, so its error cannot break a tie.
FLAT = 1e-10
# The coefficients have converged too when the next step is below this share of the largest. That step is then taken.
SMALL_STEP = 1e-7
# Fits side by side stop once the deviance is flat and no standardised coefficient would move by this much. That last
# step is taken, and leaves an error near its square. The steps of a separated fit never get so short.
SETTLED_STEP = 1e-4
# The rounding error of a deviance, as a share of it. A step may raise the deviance by this much.
DEVIANCE_NOISE = 1e-13
# A deviance's floor has this share of any constant that cancels in it, so that `FLAT` times the floor is its rounding.
CANCELLED_CONSTANT = 1e-5
# Where a deviance has the response's units, its floor is this share of the null model's: a fit that is all but perfect.
FLOOR_OF_NULL = 1e-14
# A count may miss a whole number by this much, as a rounded share times its trials does; the figure is R's.
WHOLE_COUNT = 1e-3
# A bound from iterative fits is loosened by this share, which is far more than their error.
BOUND_SLACK = 1e-7
# A step is accepted if the deviance falls by this share of what its slope promises: Armijo's rule, at its usual value.
SUFFICIENT_FALL = 1e-4
# A predicted fall below this share of the deviance is the square of the score's rounding, however long the step.
NO_FALL = 1e8 * EPS**2
# Below this share of the deviance a fall can be lost in the rounding of its terms, and a step is judged by the slope.
HIDDEN_FALL = 1e-6
# An absorbed effect runs away if its step is above this share of the largest effect though the deviance is flat.
RUNNING_EFFECT = 1e-3
# A fit that runs away is separated if a coefficient has this share of its step. If not, only an extra parameter runs.
RUNNING_COEFFICIENT = 1e-5
# A fit whose curvature is below this share of its neighbour's may be running away, and is left to Newton's method.
LEAST_CURVATURE = 1e-3

# Fits from statsmodels, whose optimisers stop early. One that is this close to ours is the same fit.

# In standard errors.
IMPORTED_COEFFICIENT = 0.03
# As a share of a standard error or of the dispersion, beyond what stopping short of the optimum explains. IRLS takes
# its errors from the step before its last.
IMPORTED_ERROR = 1e-3
# In units of the dispersion.
IMPORTED_DEVIANCE = 2e-3
# More for each row, if the optimum is at infinity: statsmodels stops once the mean gradient is below 1e-5.
IMPORTED_RUNAWAY = 1e-4
# As a share of the deviance. statsmodels works on columns that are not centred, and can lose half its digits.
IMPORTED_ROUNDING = 1e-8
# As a share of a p-value that comes from the same statistic, so that only other degrees of freedom can part them.
IMPORTED_P_VALUE = 1e-6

# Profile limits

# A limit has been found when a step moves it by less than this share of its distance from the estimate.
PROFILE_STEP = 1e-7
# A profile is flat where it has made less than this share of its rise; a separated fit's own error is far smaller.
FLAT_PROFILE = 1e-4
# A limit that is not reached within this many times the size of the parameters, or their error, is infinite.
ENDLESS = 1e6
# A class that a fold or a resample lacks counts as this share of a row: too little to move the other estimates, and
# enough to keep the cut points around it apart.
ABSENT_CLASS = 1e-3

# Survival

# Times this close, relative to their size and to the data's range, are tied: 0.1 + 0.2 and 0.3 are one day.
TIED_TIMES = 1e-10
# Predictors this close, relative to their size, are tied in a concordance. Equal rows can differ by a sum's rounding.
TIED_PREDICTORS = 1e-13
# A score's variance is singular, and gives no test, below this share of its size. Its own rounding is near 1e-14.
SINGULAR_VARIANCE = 1e-11

# Penalised paths. An optimality condition that is off by a share of λ is exact for a penalty that is off by that share.

# The share for small problems, on which Newton's method is cheap.
LASSO_EXACT = 1e-6
# For large ones. On wide data the objective is then within 1e-5 of its minimum, where glmnet's default leaves 7e-4.
LASSO_ROUGH = 1e-2
# For their folds, which only choose among λs that are about as far apart.
LASSO_ROUGH_IN_FOLDS = 7e-2
# A λ above this share of the largest possible score counts as that much, so no fold is looser than glmnet's 3e-4.
LASSO_LARGEST_LAMBDA = 4e-3
# One below this share of the first λ counts as that much, or no fit would do at λ = 0.
LASSO_SMALLEST_LAMBDA = 1e-5
# Added to a Hessian's diagonal, as a share of it, so that a singular one has a factor. It is above that sum's rounding.
LASSO_DAMPING = 1e-13
# A direction with less than this share of the diagonal's curvature is aliased, and adds no degree of freedom.
LASSO_NO_CURVATURE = 1e-11
# The adaptive lasso's unpenalised first fit keeps this share of ridge, so that aliased columns split their effect.
LASSO_PILOT_RIDGE = 1e-9
# As `FLAT`, for a path on many rows and for its folds. That last step is still taken, and leaves far less.
LASSO_FLAT = 1e-8
LASSO_FLAT_IN_FOLDS = 2e-5

# Selective inference

# Stretches of the line that are narrower than this share of their distance from zero are not searched.
LINE_RESOLUTION = 1e-9
# The line is searched this many standard errors each way: ten times as far as an interval's end is followed.
LINE_LENGTH = 1e7
# An interval's end is found to within this many standard errors, which is finer than the region is known.
INTERVAL_END = 1e-10
# Cross-products lose as many digits as their smallest eigenvalue has zeros. Below this, each model is factorised.
LINE_EIGENVALUE = 1e-3
# A model that leaves less than this share of the direction's square has the direction in its span.
LINE_IN_SPAN = 1e-12
# A gap in the region is ignored if its probability is below this share of the region's on that side of the estimate.
NEGLIGIBLE_GAP = 1e-10

# Model averaging

# A model whose criterion is this far above another's has under 1e-26 of its weight, which no estimate can make up for.
WEIGHTLESS = 120.0

# Collinearity diagnostics

# A singular value below this share of the largest is an exact dependency; the decomposition leaves about 1e-15.
EXACT_DEPENDENCY = 1e-13
# An entry of a singular vector below this is rounding, which an exact dependency would magnify into a share.
NO_LOADING = 1e-11
# Varimax has converged when no plane's moment is turned by this many radians, which leaves nine digits in the loadings.
VARIMAX_ANGLE = 1e-9
# A dual vector longer than this has lost 5 digits, so a redundancy analysis regresses each variable on its own.
LARGEST_DUAL = 1e5

# Calibration curves

# Added to the spread of a local line's bins, so that a line through one bin is level. Any real spread is far larger.
SMOOTHER_RIDGE = 1e-9

# Reading data

# `a:b` and `seq` reach an end that rounding has left this many steps short, as in R.
SEQUENCE_SLACK = 1e-10
# Two passes over a Dask DataFrame read the same response if its sums differ by less than this share of its size: the
# order of the rows changes a sum's last digits.
SAME_TOTAL = 1e-12

# Summary statistics, which users type in or read from a file

# A correlation matrix's diagonal may miss 1 by this much, as one that was stored in single precision does.
UNIT_DIAGONAL = 1e-6
# Its two triangles may differ by this much: more than rounding, and less than any slip in typing.
SYMMETRY = 1e-8
# An eigenvalue may be this far below zero, for each variable, and still be a singular matrix's rounding.
NEGATIVE_EIGENVALUE = 1e-10
# An eigenvalue below this share of the largest, for each variable, is the decomposition's rounding.
ZERO_EIGENVALUE = 1e-15
