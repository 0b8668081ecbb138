# Conformal prediction intervals, and the bootstrap.

conformal_interval <- function(fit, coverage = 0.9, cv = 0.25, ordered = FALSE, random_state = 0) {
  data <- training_data(fit)
  if (fits_the_mean(fit)) {
    stop("a conformal interval needs a fit of quantiles", call. = FALSE)
  }
  options <- list(
    coverage = coverage,
    cv = core_cv(cv),
    ordered = ordered,
    random_state = random_state
  )
  calibration <- core("conformal", c(fit$request, data, options))
  # The fit is kept to read new rows as it would.
  fit$data <- NULL
  structure(list(calibration = calibration, fit = fit), class = "quantensor_conformal")
}

predict.quantensor_conformal <- function(object, newdata, covariates = NULL, ...) {
  bounds <- on_rows(
    "conformal_bounds",
    object$calibration,
    read_new_rows(object$fit, newdata, covariates)
  )
  colnames(bounds) <- c("lower", "upper")
  bounds
}

print.quantensor_conformal <- function(x, ...) {
  print_heading(x$fit$document, x$fit[["call"]])
  cat(
    "\nConformal interval of coverage",
    x$calibration$coverage,
    "from",
    length(x$calibration$scores),
    "held-out rows\n"
  )
  invisible(x)
}

bootstrap <- function(fit, n_resamples = 200, coverage = 0.95, random_state = 0) {
  options <- list(
    model = fit$document,
    n_resamples = n_resamples,
    coverage = coverage,
    random_state = random_state
  )
  found <- core("bootstrap", c(fit$request, training_data(fit), options))
  shape <- dim(at_level(fit)$coef_)
  # At each level the core gives the intercept, the coefficient in row-major order, and the covariates'
  # slopes. Put in their place in a copy of the fit, `coef` names them.
  shaped <- function(values, part = "X") {
    place <- function(own, values) {
      own$coef_ <- aperm(array(values[1 + seq_len(prod(shape))], rev(shape)))
      replace(
        own,
        c("intercept_", "covariate_coef_"),
        list(values[1], values[-seq_len(1 + prod(shape))])
      )
    }
    fit$document$fits <- Map(
      place,
      fit$document$fits,
      asplit(matrix(values, ncol = length(fit$document$fits)), 2)
    )
    coef(fit, part)
  }
  summaries <- function(part) {
    replicates <- apply(
      found$replicates,
      1,
      function(values) c(shaped(values, part)),
      simplify = FALSE
    )
    estimate <- shaped(found$estimate, part)
    spread <- core(
      "spread",
      list(
        estimate = as.array(c(estimate)),
        replicates = do.call(rbind, replicates),
        coverage = coverage
      )
    )
    like_estimate <- function(values) replace(estimate, seq_along(estimate), values)
    list(
      estimate = estimate,
      standard_error = like_estimate(spread$standard_error),
      lower = like_estimate(spread$interval[1, ]),
      upper = like_estimate(spread$interval[2, ]),
      selection_frequency = like_estimate(spread$selection_frequency),
      replicates = do.call(rbind, replicates)
    )
  }
  structure(
    c(summaries("X"), list(others = summaries("others"), coverage = coverage)),
    class = "quantensor_bootstrap"
  )
}

print.quantensor_bootstrap <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  cat(
    "Bootstrap of",
    nrow(x$replicates),
    "resamples, with intervals of coverage",
    x$coverage,
    "\n\n"
  )
  estimate <- as.array(x$estimate)
  clearest <- order(-abs(estimate / x$standard_error))[seq_len(min(10, length(estimate)))]
  columns <- lapply(
    x[c("estimate", "standard_error", "lower", "upper", "selection_frequency")],
    function(values) unname(values[clearest])
  )
  terms <- entry_names(arrayInd(clearest, dim(estimate)), dimnames(estimate))
  print(data.frame(term = terms, columns), digits = digits, row.names = FALSE)
  invisible(x)
}
