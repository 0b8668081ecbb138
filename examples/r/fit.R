# Fits an upper quantile to 8×6 matrices, and shows what a mistake looks like.
# Usage: Rscript fit.R path/to/bridge.so

dyn.load(commandArgs(trailingOnly = TRUE)[1])

# Observations go on the first axis.
fit_tensor <- function(x, y, quantile, estimator = "SparseLowRankRegressor") {
  storage.mode(x) <- "double"
  flat <- .Call("fit_tensor", estimator, x, as.double(y), quantile)
  list(coef = aperm(array(head(flat, -1), rev(dim(x)[-1]))), intercept = tail(flat, 1))
}

scatter <- function(k) (k * k * 31 + k * 17) %% 1009 / 1009 - 0.5
x <- aperm(array(scatter(as.double(0:(300 * 48 - 1))), c(6, 8, 300)))
y <- 3 * x[, 1, 2] + scatter(7 * (0:299) + 3)

model <- fit_tensor(x, y, 0.75)
cat(sprintf("%.17g", c(t(model$coef), model$intercept + sum(model$coef * x[1, , ]))), "\n")
cat(tryCatch(fit_tensor(x, y, 75), error = conditionMessage), "\n", sep = "")
