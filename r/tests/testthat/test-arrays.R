test_that("every estimator of arrays finds the entry, and keeps the dimnames", {
  data <- images()
  for (estimator in array_estimators) {
    fit <- estimator(data$X, data$y)
    expect_identical(dimnames(coef(fit)), dimnames(data$X)[-1])
    expect_equal(coef(fit)["b", "high"], 3, tolerance = 0.15)
    expect_identical(strongest_terms(fit, 1)$term, "b, high")
    expect_whole(fit, data$X)
  }
})

test_that("predictions are the coefficients' own, with covariates and several levels", {
  data <- images()
  others <- people(150)[c("age", "site")]
  fit <- sparse_low_rank(data$X, data$y + 0.1 * others$age, c(0.1, 0.9), covariates = others)
  by_hand <- matrix(data$X, 150) %*%
    matrix(coef(fit), 12) +
    model.matrix(~., others) %*% coef(fit, "others")
  expect_equal(predict(fit, data$X, others), t(apply(by_hand, 1, sort)), ignore_attr = TRUE)
  expect_whole(fit, data$X, others)
  expect_error(predict(fit, data$X[, 4:1, ], others), "dimnames")
  expect_error(envelope_pls(data$X, data$y, 0.9), "no parameter called \"quantile\"")
})

test_that("whole numbers are read as doubles are, whatever the number of threads", {
  X <- array(as.integer(round(3 * images()$X)), c(150, 4, 3))
  expect_identical(
    coef(partial_quantile(X, images()$y, n_jobs = 2)),
    coef(partial_quantile(X + 0, images()$y))
  )
})

test_that("an interrupt stops a fit, and R goes on", {
  set.seed(3)
  X <- array(rnorm(400 * 400), c(400, 20, 20))
  outcome <- tryCatch(
    {
      system(paste("(sleep 0.5; kill -INT", Sys.getpid(), ")"), wait = FALSE)
      sparse_low_rank_cv(X, X[, 1, 1] + rnorm(400), 1:999 / 1000, n_jobs = 2)
    },
    interrupt = function(condition) "stopped"
  )
  expect_identical(outcome, "stopped")
})

test_that("a damaged file is an error", {
  path <- withr::local_tempfile(lines = '{"format": "quantensor model", "version": 1}')
  expect_error(read_model(path), "not a sound model file")
})
