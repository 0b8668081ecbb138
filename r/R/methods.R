# The usual methods of a fitted model.

# Values at each level, joined along a last axis. A single level gets none.
by_level <- function(fit, values) {
  if (length(values) == 1) {
    return(values[[1]])
  }
  first <- as.array(values[[1]])
  labels <- dimnames(first) %||% vector("list", length(dim(first)))
  array(unlist(values), c(dim(first), length(values)), c(labels, list(level_names(fit))))
}

coef.quantensor <- function(object, part = c("X", "others"), ...) {
  kind <- if (match.arg(part) == "X") model_kind(object) else "others"
  if (kind == "smooth") {
    table <- function(term) {
      by_level(object, lapply(object$document$fits, function(own) own$term_values_[[term]]))
    }
    names <- smooth_term_names(object)
    return(stats::setNames(lapply(seq_along(names), table), names))
  }
  by_level(
    object,
    lapply(object$document$fits, function(own) {
      if (kind == "array") {
        return(structure(own$coef_, dimnames = mode_labels(object$document)))
      }
      all <- named_coefficients(object, own$intercept_, own[["coef_"]], own$covariate_coef_)
      if (kind == "others") all[names(all) %in% c("(Intercept)", covariate_names(object))] else all
    })
  )
}

# `x`, the covariates and the names of new rows, checked against those of the fit.
read_new_rows <- function(fit, newdata, covariates) {
  if (!is.null(fit[["terms"]])) {
    if (!is.null(covariates)) {
      stop("this fit takes its covariates from newdata", call. = FALSE)
    }
    return(new_design(fit, newdata))
  }
  columns <- fit$document$columns
  if (model_kind(fit) == "array") {
    Map(
      check_labels,
      dimnames(newdata)[-1] %||% list(NULL),
      mode_labels(fit$document) %||% list(NULL),
      "the dimnames"
    )
  } else if (is.data.frame(newdata) && !is.null(columns[["covariates"]])) {
    covariates <- covariates %||% newdata
  }
  list(
    x = numeric_array(encode(newdata, columns[["X"]]), "newdata"),
    covariates = encode(covariates, columns[["covariates"]]),
    row_names = rownames(newdata)
  )
}

# Runs a routine that gives a row for each row of `x`. In a table, a missing value gives NA.
on_rows <- function(routine, arguments, rows) {
  given <- rows[c("x", "covariates")]
  if (!is.matrix(rows$x) || !anyNA(given, recursive = TRUE)) {
    result <- core(routine, c(arguments, given))
  } else {
    complete <- stats::complete.cases(rows$x, rows$covariates)
    known <- core(
      routine,
      c(arguments, lapply(given, function(part) part[complete, , drop = FALSE]))
    )
    result <- matrix(NA_real_, length(complete), ncol(known))
    result[complete, ] <- known
  }
  rownames(result) <- rows$row_names
  result
}

predictions <- function(fit, rows) {
  result <- on_rows("predict", list(model = fit$document), rows)
  colnames(result) <- level_names(fit)
  if (ncol(result) == 1) stats::setNames(c(result), rownames(result)) else result
}

training_predictions <- function(fit) predictions(fit, c(training_data(fit), fit["row_names"]))

predict.quantensor <- function(object, newdata = NULL, covariates = NULL, ...) {
  if (...length()) {
    stop(
      "predict takes only newdata and covariates; for intervals, see conformal_interval",
      call. = FALSE
    )
  }
  if (is.null(newdata)) {
    fitted(object)
  } else {
    predictions(object, read_new_rows(object, newdata, covariates))
  }
}

fitted.quantensor <- function(object, ...) {
  stats::napredict(object$na.action, training_predictions(object))
}

residuals.quantensor <- function(object, ...) {
  stats::naresid(
    object$na.action,
    as.vector(training_data(object)$y) - training_predictions(object)
  )
}

nobs.quantensor <- function(object, ...) {
  data <- training_data(object)
  if (is.null(data$sample_weight)) length(data$y) else sum(data$sample_weight > 0)
}

d2_score <- function(fit, newdata, y, covariates = NULL, weights = NULL) {
  rows <- read_new_rows(check_fit(fit), newdata, covariates)[c("x", "covariates")]
  scores <- core("score", c(rows, list(model = fit$document, y = y, sample_weight = weights)))
  stats::setNames(c(scores), level_names(fit))
}

print_heading <- function(document, call) {
  cat(document$estimator, "on observations of size", paste(document$shape, collapse = " x "), "\n")
  if (!is.null(call)) cat("Call:", deparse(call, nlines = 4), sep = "\n")
}

# What a table's `level` column shows.
level_column <- function(fit) if (fits_the_mean(fit)) level_names(fit) else quantile_levels(fit)

# The penalties, ranks and gap at each level.
level_table <- function(fit) {
  shown <- c(
    "ranks",
    "rank",
    "alpha_nuclear",
    "alpha_l1",
    "alpha_l2",
    "alpha_fused",
    "objective",
    "dual_gap",
    "n_iter"
  )
  row <- function(own, level) {
    values <- Filter(length, stats::setNames(own[paste0(shown, "_")], shown))
    values[["ranks"]] <- if (length(values[["ranks"]])) toString(values[["ranks"]])
    values$nonzeros <- sum((own[["coef_"]] %||% own$term_sizes_) != 0)
    c(list(level = level), values)
  }
  rows <- Map(row, fit$document$fits, level_column(fit))
  column <- function(name) unlist(lapply(rows, function(row) row[[name]] %||% NA))
  as.data.frame(sapply(unique(unlist(lapply(rows, names))), column, simplify = FALSE))
}

strongest_at_each_level <- function(fit, count) {
  table <- function(quantile, level) {
    terms <- strongest_terms(fit, count, quantile)
    cbind(level = rep(level, nrow(terms)), terms)
  }
  do.call(rbind, Map(table, quantile_levels(fit), level_column(fit)))
}

print.quantensor <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  print_heading(x$document, x[["call"]])
  if (model_kind(x) == "linear") {
    cat("\nCoefficients:\n")
    print(coef(x), digits = digits)
  } else {
    cat("\nStrongest terms:\n")
    print(strongest_at_each_level(x, 5), digits = digits, row.names = FALSE)
  }
  invisible(x)
}

has_standard_errors <- function(fit) {
  is_plain <- function(own) own$alpha_l1_ == 0 && !length(own$unidentified_)
  fit$document$estimator == "LinearQuantileRegressor" &&
    !is.null(fit[["data"]]) &&
    all(vapply(fit$document$fits, is_plain, NA))
}

summary.quantensor <- function(object, ...) {
  terms <- if (has_standard_errors(object)) {
    coefficient_table(object, ...)
  } else {
    strongest_at_each_level(object, 10)
  }
  parts <- list(
    document = object$document[c("estimator", "shape")],
    call = object[["call"]],
    levels = level_table(object),
    coefficients = terms
  )
  structure(parts, class = "summary.quantensor")
}

print.summary.quantensor <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  print_heading(x$document, x[["call"]])
  for (table in x[c("levels", "coefficients")]) {
    cat("\n")
    print(table, digits = digits, row.names = FALSE)
  }
  invisible(x)
}
