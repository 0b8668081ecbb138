# Model frames and model matrices, as `lm` and `rq` make them.

# The frame of the formula and the covariates' formula, with the call's `subset`, `weights` and
# `groups` looked up in `data`.
model_frame <- function(call, terms, covariates, data, na.action, env) {
  whole <- terms
  if (!is.null(covariates)) {
    whole <- stats::formula(terms)
    whole[[3]] <- call("+", whole[[3]], call("(", covariates[[2]]))
  }
  action <- if (is.null(na.action)) identity else match.fun(na.action)
  call <- call[c(1L, match(c("subset", "weights", "groups"), names(call), 0L))]
  call[[1]] <- quote(stats::model.frame)
  call$formula <- whole
  call$data <- data
  call$drop.unused.levels <- TRUE
  # `na.omit` copies the whole frame even if nothing is missing.
  call$na.action <- function(frame) if (anyNA(frame)) action(frame) else frame
  frame <- eval(call, env)
  if (!is.null(stats::model.offset(frame))) {
    stop("an offset is not supported; subtract it from the response", call. = FALSE)
  }
  frame
}

# The frame's variable for each term, by name, or NULL for an interaction or the response.
term_variables <- function(terms, frame) {
  name <- function(variable) if (is.name(variable)) as.character(variable) else deparse1(variable)
  names <- vapply(as.list(attr(terms, "variables"))[-1], name, "")
  names[attr(terms, "response")] <- NA
  as.list(frame)[names[match(labels(terms), rownames(attr(terms, "factors")))]]
}

# The model matrix `x` without its intercept, the `names` of its columns, and the term that each
# is `assign`ed to. `model.matrix` can take as long as the fit, so plain numbers go around it.
design <- function(terms, frame, contrasts = NULL) {
  variables <- term_variables(terms, frame)
  plain <- length(variables) && all(vapply(variables, is.numeric, NA))
  if (plain && !any(vapply(variables, is.matrix, NA))) {
    x <- vapply(variables, as.double, numeric(nrow(frame)), USE.NAMES = FALSE)
    dim(x) <- c(nrow(frame), length(variables))
    return(list(x = x, names = labels(terms), assign = seq_along(variables)))
  }
  own <- contrasts[names(contrasts) %in% rownames(attr(terms, "factors"))]
  rows <- if (plain) frame[0, , drop = FALSE] else frame
  whole <- stats::model.matrix(terms, rows, contrasts.arg = if (length(own)) own)
  kept <- attr(whole, "assign") > 0
  x <- if (plain) {
    if (length(variables) == 1) variables[[1]] else do.call(cbind, unname(variables))
  } else if (any(kept)) {
    whole[, kept, drop = FALSE]
  } else {
    # The core needs a column, and gives one of zeros no coefficient.
    matrix(0, nrow(frame), 1)
  }
  list(
    x = x,
    names = colnames(whole)[kept],
    assign = attr(whole, "assign")[kept],
    contrasts = attr(whole, "contrasts")
  )
}

# The design's columns for the model file. A term that is one variable keeps that variable's name and
# categories. Any other is described by its columns of the model matrix.
describe_design <- function(design, terms, frame) {
  describe <- function(values, name, term) {
    names <- design$names[design$assign == term]
    if (is_category(values)) {
      baseline <- length(names) < nlevels(factor(values))
      are_dummies <- !baseline || identical(design$contrasts[[name]], "contr.treatment")
      if (are_dummies) return(list(describe_column(values, name, baseline)))
    } else if (
      length(names) == 1 && !is.null(values) && !inherits(values, c("POSIXt", "difftime"))
    ) {
      # A logical's coefficient is named after its value.
      label <- if (names != name) list(label = names)
      return(list(c(describe_column(values, name), label)))
    }
    number_columns(names)
  }
  variables <- term_variables(terms, frame)
  described <- Map(describe, unname(variables), names(variables), seq_along(variables))
  unlist(described, recursive = FALSE)
}

# `x` and the covariates for new rows of a fit that has a formula. Missing values are kept.
new_design <- function(fit, newdata) {
  frame <- stats::model.frame(
    fit$predictors,
    newdata,
    na.action = stats::na.pass,
    xlev = fit$xlevels
  )
  stats::.checkMFClasses(attr(fit$predictors, "dataClasses"), frame)
  matrix_of <- function(terms) {
    if (!is.null(terms)) design(stats::delete.response(terms), frame, fit$contrasts)$x
  }
  list(
    x = matrix_of(fit$terms),
    covariates = matrix_of(fit$covariate_terms),
    row_names = attr(frame, "row.names")
  )
}
