expect_as_rq <- function(...) {
  call <- match.call()
  level <- call$quantile
  call[[1]] <- quote(linear_quantile)
  ours <- eval.parent(call)
  call[[1]] <- quote(quantreg::rq)
  names(call)[names(call) == "quantile"] <- "tau"
  theirs <- suppressWarnings(eval.parent(call))
  expect_identical(names(coef(ours)), names(coef(theirs)))
  weights <- if (length(theirs$weights)) theirs$weights else 1
  loss <- function(fit) check_loss(weights * na.omit(c(residuals(fit))), level)
  expect_equal(loss(ours), loss(theirs), tolerance = 1e-9)
  expect_length(residuals(ours), length(residuals(theirs)))
}

test_that("losses and names are those of rq on Engel's and Barro's data", {
  skip_if_not_installed("quantreg")
  data(engel, barro, package = "quantreg", envir = environment())
  expect_as_rq(foodexp ~ income, data = engel, quantile = 0.9)
  expect_as_rq(y.net ~ ., data = barro, quantile = 0.25)
  levels <- c(0.1, 0.25, 0.5)
  expect_equal(
    coef(linear_quantile(foodexp ~ income, engel, levels)),
    coef(quantreg::rq(foodexp ~ income, levels, engel))
  )
})

test_that("factors, weights, subsets and missing values behave as in rq", {
  skip_if_not_installed("quantreg")
  data <- people()
  data$dose[c(3, 17)] <- NA
  expect_as_rq(y ~ site * dose + smoker + grade + seen + log(age), data = data, quantile = 0.3)
  expect_as_rq(y ~ 0 + site + poly(age, 2), data = data, quantile = 0.5, weights = w)
  expect_as_rq(y ~ site + dose, data = data, quantile = 0.7, subset = site != "a" & age > 30)
  expect_as_rq(y ~ cbind(age, dose) + I(age^2), data = data, quantile = 0.5, na.action = na.exclude)
  expect_as_rq(y ~ grade, data = data, quantile = 0.41, contrasts = list(grade = "contr.sum"))
  data$`in years` <- as.integer(data$age)
  expect_as_rq(y ~ `in years` + log(`in years` + 1L) + dose, data = data, quantile = 0.41)
  expect_as_rq(y ~ 1, data = data, quantile = 0.41)
  expect_error(linear_quantile(y ~ dose, data, na.action = na.fail), "missing values")
})

test_that("new rows are encoded as those of the fit were", {
  data <- people()
  fit <- linear_quantile(y ~ site + poly(age, 2) + dose, data)
  new <- data[c(5, 9, 11), ]
  new$dose[2] <- NA
  expect_equal(predict(fit, new), replace(fitted(fit)[c(5, 9, 11)], 2, NA))
  expect_error(predict(fit, transform(new, site = "z")), "new level")
  expect_equal(
    coef(update(fit, . ~ . - dose)),
    coef(linear_quantile(y ~ site + poly(age, 2), data))
  )
})

test_that("every estimator of tables fits, and has every method", {
  data <- people()
  for (estimator in table_estimators) {
    fit <- estimator(y ~ age + dose + site + smoker + seen, data, c(0.25, 0.75))
    expect_gt(min(d2_score(fit, data, data$y)), 0.3)
    expect_whole(fit, data)
  }
})

test_that("the quadratic model's coefficients are its polynomial", {
  data <- people()
  # At this level no site has a whole number of rows below it, so the optimum is unique.
  fit <- quadratic_quantile(
    y ~ age + dose,
    data,
    0.413,
    covariates = ~site,
    alpha_l1 = 0,
    alpha_nuclear = 0
  )
  written_out <- coef(linear_quantile(y ~ age * dose + I(age^2) + I(dose^2) + site, data, 0.413))
  names(written_out) <- sub("I\\((.*)\\)", "\\1", names(written_out))
  expect_equal(coef(fit)[names(written_out)], written_out, tolerance = 1e-6)
  expect_whole(fit, data)
})

test_that("the quadratic model fits a large factor as a covariate", {
  set.seed(0)
  data <- data.frame(a = rnorm(600), day = factor(rep(1:120, 5)), b = rnorm(600))
  data$y <- data$a * data$b + rnorm(120)[data$day] + rnorm(600, sd = 0.1)
  expect_warning(fit <- quadratic_quantile(y ~ ., data, alpha_l1 = 0.01), "'day' has 120")
  by_hand <- quadratic_quantile(y ~ a + b, data, alpha_l1 = 0.01, covariates = ~day)
  expect_equal(coef(fit), coef(by_hand))
  expect_equal(predict(fit, data), fitted(by_hand))
})

test_that("collinear columns are named, and are not among the strongest terms", {
  fit <- linear_quantile(mpg ~ wt + hp + I(2 * wt), mtcars)
  expect_warning(terms <- strongest_terms(fit), "left out: wt, I(2 * wt)", fixed = TRUE)
  expect_equal(terms$term, "hp")
  expect_warning(summary(fit), "collinear")
})

test_that("a path gives the fits that its penalties give alone", {
  fit <- linear_quantile(y ~ age + dose, people(), alpha_l1 = 0.3)
  path <- penalty_path(fit, alpha_l1 = c(0.2, 0.01))
  alone <- update(fit, alpha_l1 = 0.01)
  expect_equal(
    fitted_attribute(path[[2]], "objective_"),
    fitted_attribute(alone, "objective_"),
    tolerance = 1e-4
  )
})

test_that("a search takes given folds, and a smooth curve can be monotone", {
  data <- people()
  folds <- lapply(0:2, function(k) list(train = 1:300 %% 3 != k, test = which(1:300 %% 3 == k)))
  expect_length(
    fitted_attribute(linear_quantile_cv(y ~ age + dose, data, cv = folds), "cv_loss_"),
    3
  )
  curve <- coef(smooth_quantile(y ~ site + age, data, monotone = c(age = 1)))$age
  expect_gte(min(diff(curve)), -1e-12)
})

test_that("warnings are warnings, and mistakes are errors that name their cause", {
  data <- people()
  expect_warning(linear_quantile(y ~ age, data[1:20, ], 0.01), "too few")
  expect_error(linear_quantile(y ~ age, data, tau = 0.9), "no parameter called \"tau\"")
  expect_error(linear_quantile(y ~ age, data, 75), "quantile")
  expect_error(linear_quantile(site ~ age, data), "response must be numeric")
  expect_error(linear_quantile(y ~ age + offset(dose), data), "offset")
  data$age[4] <- Inf
  expect_error(linear_quantile(y ~ dose + age, data), "infinity at [4, 2]", fixed = TRUE)
})
