# The side of R in scripts/compare_languages.py, which gives the arguments.

library(quantensor)
arguments <- commandArgs(trailingOnly = TRUE)
scatter <- function(k) (k * k * 31 + k * 17) %% 1009 / 1009 - 0.5
table <- data.frame(matrix(scatter(0:799), ncol = 4, byrow = TRUE))
tensor <- aperm(array(scatter(0:799), c(2, 2, 200)))
y <- 3 * table[[1]] + 4 * table[[2]] * table[[3]] + scatter(7 * (0:199) + 3)

if (arguments[1] == "write") {
  levels <- c(0.3, 0.7)
  fit <- switch(
    arguments[2],
    LinearQuantileRegressor = linear_quantile(y ~ ., table, levels),
    QuadraticRegressor = quadratic_quantile(y ~ ., table, levels),
    SmoothInteractionRegressor = smooth_quantile(y ~ ., table, levels),
    SparseLowRankRegressorCV = sparse_low_rank_cv(tensor, y, levels),
    TuckerRegressor = tucker_quantile(tensor, y, levels)
  )
  write_model(fit, arguments[3])
} else {
  fit <- read_model(arguments[3])
}
cat(sprintf("%.17g", t(predict(fit, if (length(fit$document$shape) == 1) table else tensor))))
