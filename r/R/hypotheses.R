# Tests of coefficients, terms and entries.

# Runs a routine on a fit and its data. `groups`, if given, replace those of the fit.
on_fit <- function(routine, fit, groups, ...) {
  data <- training_data(fit)
  data$groups <- codes(groups, "groups") %||% data$groups
  core(routine, c(data, list(model = fit$document, n_jobs = fit$request$n_jobs, ...)))
}

# The same for a linear fit, with the reported terms by name.
on_linear <- function(routine, fit, groups, ...) {
  slopes <- if (model_kind(fit) == "linear") variable_names(fit)[seq_len(fit$document$shape)]
  names <- c(if (has_intercept(fit)) "(Intercept)", slopes, covariate_names(fit))
  found <- on_fit(routine, fit, groups, names = as.list(names), ...)
  list(terms = names[found$terms + 1], results = found$results)
}

# One data frame from a matrix for each level.
level_rows <- function(fit, terms, matrices, columns) {
  values <- do.call(rbind, matrices)
  colnames(values) <- columns
  data.frame(
    level = rep(level_column(fit), each = length(terms)),
    term = rep(terms, length(matrices)),
    values,
    check.names = FALSE
  )
}

coefficient_table <- function(fit, groups = NULL, iid = FALSE) {
  found <- on_linear("coefficient_table", fit, groups, iid = iid)
  level_rows(fit, found$terms, found$results, c("estimate", "error", "2.5%", "97.5%", "p"))
}

vcov.quantensor <- function(object, groups = NULL, ...) {
  found <- on_linear("covariance", object, groups)
  names <- rownames(as.matrix(coef(object)))
  by_level(object, lapply(found$results, structure, dimnames = list(names, names)))
}

confint.quantensor <- function(object, parm = TRUE, level = 0.95, groups = NULL, ...) {
  if (level != 0.95) {
    stop("the intervals are at level 0.95; for others, use vcov or bootstrap", call. = FALSE)
  }
  found <- on_linear("coefficient_table", object, groups)
  bounds <- function(table) {
    structure(table[, 3:4, drop = FALSE], dimnames = list(found$terms, c("2.5 %", "97.5 %")))[
      parm,
      ,
      drop = FALSE
    ]
  }
  by_level(object, lapply(found$results, bounds))
}

compare_levels <- function(fit, groups = NULL, method = c("rank", "wald")) {
  found <- on_linear("compare_levels", fit, groups, method = match.arg(method))
  data.frame(term = c(found$terms[-1], "all slopes"), p = c(found$results))
}

term_tests <- function(fit, groups = NULL) {
  found <- on_fit("term_tests", fit, groups)
  names <- if (model_kind(fit) == "smooth") {
    vapply(source_columns(fit), `[[`, "", "name")
  } else {
    variable_names(fit)
  }
  terms <- vapply(found$terms, function(columns) product_name(names[columns + 1]), "")
  level_rows(fit, terms, found$results, c("estimate", "2.5%", "97.5%", "p", "q"))
}

association_test <- function(
  X,
  y,
  quantile = 0.5,
  ...,
  weights = NULL,
  covariates = NULL,
  groups = NULL,
  networks = NULL
) {
  given <- read_arrays(X, y, weights, covariates, groups)
  found <- core(
    "association_test",
    c(given$data, named_arguments(quantile = quantile, networks = codes(networks, "networks"), ...))
  )
  shape <- dim(given$data$x)[-1]
  labels <- dimnames(given$data$x)[-1]
  map_names <- c("z", "p_values", "q_values", "familywise_p_values")
  # The core puts the levels first, and R puts them last.
  maps <- lapply(found[map_names], function(map) {
    values <- t(matrix(map, length(quantile)))
    if (length(quantile) == 1) {
      array(values, shape, labels)
    } else {
      array(
        values,
        c(shape, length(quantile)),
        c(labels %||% vector("list", length(shape)), list(quantile))
      )
    }
  })

  # The core counts entries in row-major order.
  indices <- arrayInd(found$tested + 1, rev(shape))[, rev(seq_along(shape)), drop = FALSE]
  rows <- indices[rep(seq_len(nrow(indices)), length(quantile)), , drop = FALSE]
  position <- rep(seq_along(quantile), each = nrow(indices))
  at <- if (length(quantile) == 1) rows else cbind(rows, position)
  entries <- data.frame(
    level = quantile[position],
    term = entry_names(rows, labels),
    lapply(maps, function(map) c(map[at]))
  )
  names(entries)[-(1:2)] <- c("z", "p", "q", "familywise_p")

  pairs <- stats::setNames(
    as.data.frame(found$networks),
    c("level", "first", "second", "entries", "mean_z", "p", "q", "familywise_p")
  )
  pairs[2:3] <- lapply(pairs[2:3], function(code) levels(factor(networks))[code + 1])
  result <- list(
    p_value = found$p_value,
    entries = entries[order(-abs(entries$z)), ],
    networks = if (!is.null(networks)) pairs
  )
  structure(c(result, maps), class = "quantensor_association")
}

print.quantensor_association <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  cat(
    "Does any entry move the quantiles? p =",
    format(x$p_value, digits = digits),
    "\n\nStrongest entries:\n"
  )
  print(x$entries[seq_len(min(10, nrow(x$entries))), ], digits = digits, row.names = FALSE)
  invisible(x)
}
