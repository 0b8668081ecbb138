# The one way into the core, and its statuses as R's conditions.

.onLoad <- function(libname, pkgname) {
  libraries <- c(extSoftVersion()[["BLAS"]], La_library())
  .Call(use_lapack, libraries[nzchar(libraries)])
}

# The values of `qt_status` that are no errors.
statuses <- c(ok = 0L, warning = 1L, cancelled = 6L)

# Runs a routine. `arguments` is a named list, and its `x` is read in place.
core <- function(routine, arguments) {
  outcome <- .Call(call_routine, routine, arguments[["x"]], arguments[names(arguments) != "x"])
  status <- outcome[[2]]
  if (status == statuses[["cancelled"]]) {
    signalCondition(structure(list(), class = c("interrupt", "condition")))
    invokeRestart("abort")
  }
  if (!status %in% statuses) {
    stop(counted_from_one(outcome[[3]]), call. = FALSE)
  }
  for (message in strsplit(outcome[[3]], "\n", fixed = TRUE)[[1]]) {
    warning(message, call. = FALSE)
  }
  outcome[[1]]
}

# The core says where a bad value is by indices that count from zero.
counted_from_one <- function(message) {
  place <- regexpr("(?<= at \\[)[0-9, ]+(?=\\])", message, perl = TRUE)
  indices <- as.integer(unlist(strsplit(regmatches(message, place), ", ", fixed = TRUE)))
  if (place > 0) {
    regmatches(message, place) <- toString(indices + 1L)
  }
  message
}

# Labels of any type as codes from zero, in the order of their levels.
codes <- function(labels, name) {
  if (anyNA(labels)) {
    stop(name, " has missing values", call. = FALSE)
  }
  if (!is.null(labels)) as.integer(factor(labels)) - 1L
}

# A `cv` for the core. Each split of a list gives its rows as `train` and `test`, counting from one.
core_cv <- function(cv) {
  from_zero <- function(rows) as.array(if (is.logical(rows)) which(rows) - 1 else rows - 1)
  if (is.list(cv)) lapply(unname(cv), function(split) lapply(split, from_zero)) else cv
}

# The arguments in `...`, which must have names. One that is NULL keeps its default.
named_arguments <- function(...) {
  given <- list(...)
  if (length(given) > sum(nzchar(names(given)))) {
    stop("every further argument must have a name", call. = FALSE)
  }
  given[["cv"]] <- core_cv(given[["cv"]])
  Filter(Negate(is.null), given)
}

`%||%` <- function(value, default) if (is.null(value)) default else value
