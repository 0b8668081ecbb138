check_loss <- function(residuals, level) sum(residuals * (level - (residuals < 0)))

people <- function(n = 300) {
  set.seed(1)
  data <- data.frame(
    age = runif(n, 20, 70),
    dose = rnorm(n),
    smoker = runif(n) < 0.3,
    site = sample(c("b", "a", "c"), n, TRUE),
    grade = ordered(sample(1:3, n, TRUE)),
    seen = as.Date("2020-01-01") + sample(700, n, TRUE),
    w = runif(n, 0.5, 2)
  )
  transform(data, y = 0.1 * age + 2 * dose + 3 * (site == "c") + 0.1 * dose * (age - 45) + rnorm(n))
}

images <- function(n = 150) {
  set.seed(2)
  X <- array(
    rnorm(n * 12),
    c(n, 4, 3),
    list(NULL, region = letters[1:4], band = c("low", "mid", "high"))
  )
  list(X = X, y = 3 * X[, "b", "high"] + 0.3 * rnorm(n))
}

table_estimators <- list(
  linear_quantile,
  linear_quantile_cv,
  quadratic_quantile,
  quadratic_quantile_cv,
  smooth_quantile
)
array_estimators <- list(
  sparse_low_rank,
  sparse_low_rank_cv,
  partial_quantile,
  envelope_pls,
  cp_quantile,
  tucker_quantile,
  pca_quantile
)

# Every method works, and the fit survives both kinds of file.
expect_whole <- function(fit, newdata, ...) {
  expect_output(print(fit), fit$document$estimator)
  expect_output(print(summary(fit)), "nonzeros")
  withr::with_pdf(NULL, expect_silent(plot(fit)))
  path <- withr::local_tempfile()
  saveRDS(fit, path)
  expect_identical(predict(readRDS(path), newdata, ...), predict(fit, newdata, ...))
  loaded <- read_model(write_model(fit, path))
  expect_equal(
    unname(predict(loaded, newdata, ...)),
    unname(predict(fit, newdata, ...)),
    tolerance = 1e-13
  )
  expect_identical(coef(loaded), coef(fit))
  expect_identical(strongest_terms(loaded), strongest_terms(fit))
}
