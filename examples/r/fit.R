# Fits an upper quantile to 8×6 matrices, and shows what a mistake looks like.
# It prints the coefficients, a prediction and the message.

library(quantensor)

scatter <- function(k) (k * k * 31 + k * 17) %% 1009 / 1009 - 0.5
X <- aperm(array(scatter(as.double(0:(300 * 48 - 1))), c(6, 8, 300)))
y <- 3 * X[, 1, 2] + scatter(7 * (0:299) + 3)

fit <- sparse_low_rank(X, y, quantile = 0.75)
cat(sprintf("%.17g", c(t(coef(fit)), predict(fit, X)[1])), "\n")
cat(tryCatch(sparse_low_rank(X, y, 75), error = conditionMessage), "\n", sep = "")
