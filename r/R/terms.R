# A fit's attributes, and its coefficients as named terms.

quantile_levels <- function(fit) as.numeric(unlist(fit$document$quantile))

fits_the_mean <- function(fit) fit$document$loss != "quantile"

# Named as by `rq`.
level_names <- function(fit) {
  levels <- quantile_levels(fit)
  if (fits_the_mean(fit)) rep("mean", length(levels)) else paste("tau=", format(round(levels, 6)))
}

# The attributes at the level that `quantile` picks, or at the first.
at_level <- function(fit, quantile = NULL) {
  levels <- quantile_levels(check_fit(fit))
  position <- which(abs(levels - (quantile %||% levels)[1]) < 1e-9)
  if (!length(position)) {
    stop("quantile must be one of the fit's levels: ", toString(levels), call. = FALSE)
  }
  fit$document$fits[[position[1]]]
}

fitted_attribute <- function(fit, name, quantile = NULL) {
  attributes <- at_level(fit, quantile)
  if (!name %in% names(attributes)) {
    stop("name must be one of ", toString(names(attributes)), call. = FALSE)
  }
  value <- attributes[[name]]
  if (length(dim(value)) == 1) c(value) else value
}

model_kind <- function(fit) {
  attributes <- names(at_level(fit))
  if ("variables_" %in% attributes) {
    return("smooth")
  }
  if ("centre_" %in% attributes) {
    "quadratic"
  } else if (length(fit$document$shape) > 1) {
    "array"
  } else {
    "linear"
  }
}

has_intercept <- function(fit) !isFALSE(as.logical(fit$document$parameters[["fit_intercept"]]))

variable_names <- function(fit) {
  fit[["variable_names"]] %||%
    encoded_names(fit$document$columns[["X"]]) %||%
    paste0("x", seq_len(fit$document$shape))
}

covariate_names <- function(fit) {
  count <- length(at_level(fit)$covariate_coef_)
  names <- fit[["covariate_names"]] %||% encoded_names(fit$document$columns[["covariates"]])
  if (length(names) == count) names else paste0("z", seq_len(count), recycle0 = TRUE)
}

# The `dimnames` of one observation, or NULL.
mode_labels <- function(document) {
  modes <- document[["modes"]]
  names <- vapply(modes, `[[`, "", "name")
  names[names == paste("mode", seq_along(modes) - 1)] <- ""
  labels <- lapply(modes, function(mode) unlist(mode$labels))
  if (any(nzchar(names))) {
    stats::setNames(labels, names)
  } else if (length(modes)) {
    labels
  }
}

# The names of some entries of an array, given as rows of indices.
entry_names <- function(indices, labels) {
  mode <- function(k) labels[[k]][indices[, k]] %||% indices[, k]
  do.call(paste, c(lapply(seq_len(ncol(indices)), mode), sep = ", "))
}

product_name <- function(names) {
  if (length(names) == 2 && names[1] == names[2]) {
    paste0(names[1], "^2")
  } else {
    paste(names, collapse = ":")
  }
}

# An entry off the diagonal and its mirror image are one term.
pairs_summed <- function(values) values + t(values) - diag(diag(values), nrow(values))

# The polynomial's terms in a matrix that multiplies (1, x)(1, x)': the variables, then their
# products.
polynomial_terms <- function(values, variables) {
  pairs <- which(lower.tri(values, diag = TRUE), arr.ind = TRUE)[-1, 2:1, drop = FALSE]
  names <- apply(pairs - 1, 1, function(pair) product_name(variables[pair]))
  stats::setNames(pairs_summed(values)[pairs], names)
}

# The column of the model file that each encoded column came from.
source_columns <- function(fit) {
  columns <- fit$document$columns[["X"]] %||% number_columns(variable_names(fit))
  columns[column_owners(columns)]
}

# The columns that a smooth model's variables came from.
smooth_columns <- function(fit) {
  source_columns(fit)[vapply(at_level(fit)$variables_, function(own) own$columns[1] + 1, 0)]
}

smooth_term_names <- function(fit) {
  names <- vapply(smooth_columns(fit), `[[`, "", "name")
  vapply(at_level(fit)$term_variables_, function(term) product_name(names[term + 1]), "")
}

# The intercept, the terms of a table's model, and the covariates' slopes, from one level's values.
named_coefficients <- function(fit, intercept, coef, covariate_coef) {
  variables <- if (model_kind(fit) %in% c("linear", "quadratic")) variable_names(fit)
  terms <- stats::setNames(coef[seq_along(variables)], variables)
  is_quadratic <- model_kind(fit) == "quadratic"
  if (is_quadratic) {
    terms <- polynomial_terms(coef, variables)
    intercept <- intercept + coef[1, 1]
  }
  constant <- if (has_intercept(fit) || is_quadratic) c("(Intercept)" = intercept)
  c(constant, terms, stats::setNames(c(covariate_coef), covariate_names(fit)))
}

strongest_terms <- function(fit, count = 10, quantile = NULL) {
  own <- at_level(fit, quantile)
  scales <- own$entry_scale_
  effects <- switch(
    model_kind(fit),
    smooth = stats::setNames(c(own$term_sizes_), smooth_term_names(fit)),
    quadratic = polynomial_terms(own$centred_coef_ * tcrossprod(c(1, scales)), variable_names(fit)),
    linear = stats::setNames(
      c(own$coef_ * scales)[seq_along(variable_names(fit))],
      variable_names(fit)
    ),
    array = own$coef_ * scales
  )
  unidentified <- unlist(own$unidentified_) + 1
  if (length(unidentified)) {
    warning(
      "these columns are collinear, so the data do not identify their effects, which are left out: ",
      toString(names(effects)[unidentified], width = 200),
      call. = FALSE
    )
    effects[unidentified] <- 0
  }
  if (isTRUE(own$symmetric_)) {
    effects <- pairs_summed(effects) * upper.tri(effects, diag = TRUE)
  }
  strongest <- order(-abs(effects))[seq_len(min(count, sum(effects != 0)))]
  names <- names(effects)[strongest] %||%
    entry_names(arrayInd(strongest, dim(effects)), mode_labels(fit$document))
  data.frame(term = names, effect = unname(effects[strongest]))
}
