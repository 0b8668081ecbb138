# Model frames and model matrices, as `lm` and `rq` make them.

# The frame of the formula and the covariates' formula, with the call's `subset`, `weights` and
# `groups` looked up in `data`.
model_frame <- function(call, terms, covariates, data, na.action, env) {
  whole <- stats::formula(terms)
  if (!is.null(covariates)) {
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

# The frame's variable for each term, or NULL for an interaction.
term_variables <- function(terms, frame) {
  variables <- vapply(as.list(attr(terms, "variables"))[-1], deparse1, "", width.cutoff = 500L)
  lapply(seq_along(attr(terms, "term.labels")), function(term) {
    used <- variables[attr(terms, "factors")[, term] > 0]
    if (length(used) == 1 && used %in% names(frame)) frame[used]
  })
}

# The model matrix `x` without its intercept, the `names` of its columns, and the term that each
# is `assign`ed to.
design <- function(terms, frame, contrasts = NULL) {
  variables <- lapply(term_variables(terms, frame), `[[`, 1)
  # `model.matrix` can take as long as the fit, so for plain numbers it only names the columns.
  plain <- length(variables) && all(vapply(variables, is.numeric, NA))
  own <- contrasts[names(contrasts) %in% rownames(attr(terms, "factors"))]
  rows <- if (plain) frame[0, , drop = FALSE] else frame
  whole <- stats::model.matrix(terms, rows, contrasts.arg = if (length(own)) own)
  kept <- attr(whole, "assign") > 0
  x <- if (plain && length(variables) == 1 && is.matrix(variables[[1]])) {
    variables[[1]]
  } else if (plain) {
    do.call(cbind, variables)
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
  describe <- function(variable, term) {
    names <- design$names[design$assign == term]
    values <- variable[[1]]
    if (is.factor(values) || is.character(values)) {
      baseline <- length(names) < nlevels(factor(values))
      are_dummies <- !baseline || identical(design$contrasts[[names(variable)]], "contr.treatment")
      if (are_dummies) return(list(describe_column(values, names(variable), baseline)))
    } else if (
      length(names) == 1 && !is.null(values) && !inherits(values, c("POSIXt", "difftime"))
    ) {
      # A logical's coefficient is named after its value.
      label <- if (names != names(variable)) list(label = names)
      return(list(c(describe_column(values, names(variable)), label)))
    }
    number_columns(names)
  }
  variables <- term_variables(terms, frame)
  unlist(Map(describe, variables, seq_along(variables)), recursive = FALSE)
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
