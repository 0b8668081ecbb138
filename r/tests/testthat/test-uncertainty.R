test_that("the coefficients' errors are those of normal theory", {
  data <- people(3000)
  fit <- linear_quantile(y ~ age * dose + site, data)
  table <- coefficient_table(fit)
  # With standard normal errors, the median's are sqrt(pi / 2) times the mean's.
  expected <- sqrt(pi / 2 * diag(solve(crossprod(model.matrix(~ age * dose + site, data)))))
  expect_identical(table$term, names(coef(fit)))
  expect_lt(max(abs(log(sqrt(diag(vcov(fit))) / expected))), 0.3)
  expect_lt(max(abs(log(bootstrap(fit, 60)$standard_error / expected))), 0.45)
  expect_equal(
    confint(fit, "dose"),
    table[3, c("2.5%", "97.5%")] |> as.matrix(),
    ignore_attr = TRUE
  )
  expect_error(coefficient_table(update(fit, alpha_l1 = 0.1)), "no penalty")
})

test_that("slopes that differ between levels are told from those that do not", {
  data <- transform(people(1500), y = dose + age * rnorm(1500))
  fit <- linear_quantile(y ~ age + dose, data, c(0.2, 0.8))
  tests <- compare_levels(fit)
  expect_identical(tests$term[tests$p < 0.001], c("age", "all slopes"))
  withr::with_pdf(NULL, expect_silent(plot(fit)))
})

test_that("the tests of terms find the interaction", {
  for (estimator in list(quadratic_quantile, smooth_quantile)) {
    tests <- term_tests(estimator(y ~ age + dose + w, people(600), covariates = ~site))
    expect_lt(tests$q[tests$term == "age:dose"], 0.001)
    expect_gt(tests$q[tests$term == "w"], 0.001)
  }
})

test_that("the association test and the bootstrap point to the right entry", {
  data <- images()
  found <- association_test(data$X, data$y, c(0.3, 0.7), n_resamples = 199)
  expect_lt(found$p_value, 0.02)
  expect_identical(found$entries$term[1:2], rep("b, high", 2))
  expect_identical(max(found$z[,, 2]), found$z["b", "high", 2])
  expect_output(print(found), "b, high")
  spread <- bootstrap(sparse_low_rank(data$X, data$y), 20)
  expect_identical(spread$lower["b", "high"], max(spread$lower))
  expect_output(print(spread), "b, high")
})

test_that("conformal intervals cover new rows", {
  data <- people(5000)
  fit <- linear_quantile(y ~ age + dose + site, data[1:1000, ])
  for (cv in c(0.5, 5)) {
    bounds <- predict(conformal_interval(fit, 0.8, cv), data[-(1:1000), ])
    y <- data$y[-(1:1000)]
    expect_equal(mean(bounds[, "lower"] <= y & y <= bounds[, "upper"]), 0.8, tolerance = 0.06)
  }
})
