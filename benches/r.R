# Times the R package beside quantreg and conquer, all on R's own BLAS, in CPU seconds.
# Usage: Rscript benches/r.R [linear] [search]

library(quantensor)

seconds <- function(call, repeats = 7) min(replicate(repeats, sum(system.time(call())[1:2])))

problem <- function(rows, columns) {
  set.seed(rows + columns)
  x <- matrix(rnorm(rows * columns), rows)
  data.frame(y = drop(x[, 1:5] %*% rep(1, 5)) + rt(rows, 3), x)
}

# `core` is the same fit with no formula, model frame or result to build.
race <- function(rows, columns, estimator, rival) {
  data <- problem(rows, columns)
  fit <- estimator(y ~ ., data, 0.75)
  data.frame(
    rows,
    columns,
    ours = seconds(function() estimator(y ~ ., data, 0.75)),
    core = seconds(function() quantensor:::core("fit", c(fit$request, fit$data))),
    rival = rival(data)
  )
}

report <- function(title, table) {
  mean_ratio <- function(a, b) exp(mean(log(a / b)))
  cat("\n", title, "\n", sep = "")
  print(table, row.names = FALSE)
  cat(sprintf(
    "%.1f times the rival; R costs %.2f times the core, on fits above 10 ms\n",
    mean_ratio(table$rival, table$ours),
    with(table[table$core > 0.01, ], mean_ratio(ours, core))
  ))
}

quantreg <- function(data) {
  by <- function(method) {
    seconds(function() suppressWarnings(quantreg::rq(y ~ ., 0.75, data, method = method)), 3)
  }
  min(by("fn"), by("pfn"))
}

conquer <- function(data) {
  x <- as.matrix(data[-1])
  seconds(function() conquer::conquer.cv.reg(x, data$y, tau = 0.75), 1)
}

suites <- commandArgs(trailingOnly = TRUE)
if (!length(suites) || "linear" %in% suites) {
  loadNamespace("quantreg")
  races <- Map(race, c(1e4, 1e4, 1e5, 1e5), c(10, 50, 5, 20), list(linear_quantile), list(quantreg))
  report("linear_quantile, and the faster of rq's fn and pfn", do.call(rbind, races))
}
if (!length(suites) || "search" %in% suites) {
  loadNamespace("conquer")
  races <- Map(race, c(500, 200, 2000), c(50, 500, 100), list(linear_quantile_cv), list(conquer))
  report("linear_quantile_cv, and conquer.cv.reg", do.call(rbind, races))
}
