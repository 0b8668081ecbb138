# The estimators. A fit is plain data: the core's `document`, and what R needs to read new rows.

# `labels` are the document's `columns` and `modes`. The other arguments become members of the fit.
new_fit <- function(estimator, parameters, data, labels, keep_data, ...) {
  request <- list(
    estimator = estimator,
    parameters = parameters[names(parameters) != "n_jobs"],
    n_jobs = parameters[["n_jobs"]]
  )
  document <- c(core("fit", c(request, data)), labels)
  fit <- list(document = document, request = request, data = if (keep_data) data, ...)
  structure(fit, class = "quantensor")
}

# `monotone` is given by term or by name, and the core takes it by column. Dummies form one factor.
smooth_parameters <- function(parameters, columns) {
  owners <- column_owners(columns)
  names <- vapply(columns, `[[`, "", "name")
  directions <- unlist(parameters[["monotone"]])
  if (!is.null(names(directions))) {
    unknown <- setdiff(names(directions), names)
    if (length(unknown)) {
      stop("monotone names '", unknown[1], "', which is no variable", call. = FALSE)
    }
    directions <- replace(numeric(length(names)), match(names(directions), names), directions)
  }
  if (length(directions) && length(directions) != length(names)) {
    stop(
      "monotone must have names, or a value for each of the ",
      length(names),
      " variables",
      call. = FALSE
    )
  }
  parameters$monotone <- if (length(directions)) as.array(directions[owners])
  c(parameters, list(factors = as.array(owners)))
}

# The terms that a quadratic model fits as covariates, unless that is all of them. Each category
# would meet every other column: with hundreds a fit takes hours, on a few rows a term.
large_factors <- function(terms, frame, most = 100) {
  count <- function(values) if (is_category(values)) length(unique(values)) else 0L
  counts <- vapply(term_variables(terms, frame), count, 0L)
  large <- which(counts > most & any(counts <= most))
  for (term in large) {
    warning(
      sprintf("column '%s' has %d categories, ", labels(terms)[term], counts[term]),
      "too many for interactions, so it is fitted as a covariate; ",
      "convert it if it holds dates or numbers",
      call. = FALSE
    )
  }
  large
}

formula_estimator <- function(estimator) {
  function(
    formula,
    data = NULL,
    quantile = 0.5,
    ...,
    weights,
    subset,
    groups,
    covariates = NULL,
    na.action = getOption("na.action"),
    contrasts = NULL,
    keep_data = TRUE
  ) {
    call <- match.call()
    terms <- stats::terms(stats::as.formula(formula, parent.frame()), data = data)
    if (!attr(terms, "response")) {
      stop("the formula needs a response", call. = FALSE)
    }
    if (!is.null(covariates) && (!inherits(covariates, "formula") || length(covariates) != 2)) {
      stop("covariates must be a one-sided formula, such as ~ age + site", call. = FALSE)
    }
    frame <- model_frame(call, terms, covariates, data, na.action, parent.frame())
    y <- drop(numeric_array(frame[[1]], "the response"))
    if (startsWith(estimator, "Quadratic") && length(large <- large_factors(terms, frame))) {
      given <- if (!is.null(covariates)) labels(stats::terms(covariates))
      covariates <- stats::reformulate(c(labels(terms)[large], given))
      terms <- terms[-large]
    }
    own <- design(terms, frame, contrasts)
    columns <- list(X = describe_design(own, terms, frame))
    covariate_terms <- if (!is.null(covariates)) stats::terms(covariates)
    others <- if (!is.null(covariates)) design(covariate_terms, frame, contrasts)
    columns$covariates <- if (!is.null(covariates)) describe_design(others, covariate_terms, frame)

    parameters <- named_arguments(quantile = unname(quantile), ...)
    if (!attr(terms, "intercept")) {
      parameters$fit_intercept <- FALSE
    }
    if (estimator == "SmoothInteractionRegressor") {
      parameters <- smooth_parameters(parameters, columns$X)
    }
    data <- list(
      x = own$x,
      y = y,
      sample_weight = stats::model.weights(frame),
      covariates = others$x,
      groups = codes(frame[["(groups)"]], "groups")
    )
    new_fit(
      estimator,
      parameters,
      data,
      list(columns = columns),
      keep_data,
      call = call,
      terms = terms,
      covariate_terms = covariate_terms,
      predictors = stats::delete.response(attr(frame, "terms")),
      xlevels = if (any(vapply(frame, is_category, NA))) {
        stats::.getXlevels(attr(frame, "terms"), frame)
      },
      contrasts = c(own$contrasts, others$contrasts),
      variable_names = as.character(own$names),
      covariate_names = others$names,
      na.action = attr(frame, "na.action"),
      row_names = attr(frame, "row.names")
    )
  }
}

# The data for the core, and the document's labels.
read_arrays <- function(X, y, weights, covariates, groups) {
  if (is.data.frame(X)) {
    X <- as.matrix(X)
  }
  columns <- if (is.data.frame(covariates)) {
    unname(Map(describe_column, covariates, names(covariates)))
  } else if (is.matrix(covariates)) {
    if (!is.null(colnames(covariates))) number_columns(colnames(covariates))
  } else if (!is.null(covariates)) {
    list(describe_column(covariates, "z1"))
  }
  labels <- dimnames(X)[-1]
  names <- paste("mode", seq_along(labels) - 1, recycle0 = TRUE)
  given <- nzchar(names(labels))
  names[given] <- names(labels)[given]
  mode <- function(name, own) list(name = name, labels = if (!is.null(own)) as.list(own))
  list(
    data = list(
      x = numeric_array(X, "X"),
      y = drop(numeric_array(y, "y")),
      sample_weight = weights,
      covariates = encode(covariates, columns),
      groups = codes(groups, "groups")
    ),
    labels = list(
      columns = list(covariates = columns),
      modes = if (length(labels)) unname(Map(mode, make.unique(names), labels))
    )
  )
}

array_estimator <- function(estimator, default_level = 0.5) {
  fit <- function(
    X,
    y,
    quantile,
    ...,
    weights = NULL,
    covariates = NULL,
    groups = NULL,
    keep_data = TRUE
  ) {
    given <- read_arrays(X, y, weights, covariates, groups)
    new_fit(
      estimator,
      named_arguments(quantile = unname(quantile), ...),
      given$data,
      given$labels,
      keep_data,
      call = match.call(),
      row_names = rownames(X)
    )
  }
  formals(fit)["quantile"] <- list(default_level)
  fit
}

linear_quantile <- formula_estimator("LinearQuantileRegressor")
linear_quantile_cv <- formula_estimator("LinearQuantileRegressorCV")
quadratic_quantile <- formula_estimator("QuadraticRegressor")
quadratic_quantile_cv <- formula_estimator("QuadraticRegressorCV")
smooth_quantile <- formula_estimator("SmoothInteractionRegressor")

sparse_low_rank <- array_estimator("SparseLowRankRegressor")
sparse_low_rank_cv <- array_estimator("SparseLowRankRegressorCV")
partial_quantile <- array_estimator("PartialQuantileRegressor")
envelope_pls <- array_estimator("EnvelopePLSRegressor", default_level = NULL)
cp_quantile <- array_estimator("CPRegressor")
tucker_quantile <- array_estimator("TuckerRegressor")
pca_quantile <- array_estimator("PCARegressor")

check_fit <- function(fit) {
  if (!inherits(fit, "quantensor")) {
    stop("fit must be one of this package's fits", call. = FALSE)
  }
  fit
}

training_data <- function(fit) {
  check_fit(fit)[["data"]] %||%
    stop(
      "this fit holds no data: it was read from a file, or made with keep_data = FALSE",
      call. = FALSE
    )
}

penalty_path <- function(fit, ...) {
  data <- training_data(fit)
  penalties <- do.call(data.frame, named_arguments(...))
  steps <- lapply(seq_len(nrow(penalties)), function(step) as.list(penalties[step, , drop = FALSE]))
  documents <- core("path", c(fit$request, data, list(steps = steps)))
  at_step <- function(document, step) {
    fit$document[names(document)] <- document
    fit$request$parameters[names(step)] <- step
    fit$call[names(step)] <- step
    fit
  }
  Map(at_step, documents, steps)
}

write_model <- function(fit, path) {
  core("save", list(model = check_fit(fit)$document, path = path.expand(path)))
  invisible(path)
}

read_model <- function(path) {
  structure(list(document = core("load", list(path = path.expand(path)))), class = "quantensor")
}
