# A table's columns as the model file describes them, and their encoding as numbers.

number_columns <- function(names) lapply(names, function(name) list(name = name, kind = "number"))

is_category <- function(values) is.factor(values) || is.character(values)

describe_column <- function(values, name, baseline = TRUE) {
  if (is_category(values)) {
    categories <- as.list(levels(factor(values)))
    return(list(name = name, kind = "category", categories = categories, baseline = baseline))
  }
  dated <- inherits(values, c("Date", "POSIXt"))
  list(
    name = name,
    kind = if (dated) {
      "date"
    } else if (inherits(values, "difftime")) {
      "duration"
    } else {
      "number"
    }
  )
}

# The categories that get a 0/1 column.
coded_categories <- function(column) {
  categories <- as.character(column$categories)
  if (isTRUE(column$baseline)) categories[-1] else categories
}

# Named as by `model.matrix`.
encoded_names <- function(columns) {
  names_of <- function(column) {
    if (column$kind != "category") {
      return(toString(column[["label"]] %||% column$name))
    }
    paste0(column$name, coded_categories(column), recycle0 = TRUE)
  }
  unlist(lapply(columns, names_of))
}

encode_column <- function(column, data) {
  values <- data[[column$name]]
  refuse <- function(...) stop("column '", column$name, "' ", ..., call. = FALSE)
  if (is.null(values)) {
    refuse("is missing")
  }
  if (column$kind == "category") {
    unseen <- setdiff(as.character(values), c(as.character(column$categories), NA))
    if (length(unseen)) {
      refuse("has the category '", unseen[1], "', which the fit never saw")
    }
    return(outer(as.character(values), coded_categories(column), "==") + 0)
  }
  if (describe_column(values, "")$kind != column$kind) {
    refuse("must hold ", column$kind, "s")
  }
  seconds_a_day <- if (inherits(values, "POSIXt")) 86400 else 1
  if (column$kind == "duration") {
    as.numeric(values, units = "days")
  } else {
    as.numeric(values) / seconds_a_day
  }
}

# A data frame's columns by name. Anything else is taken to be encoded already.
encode <- function(data, columns) {
  if (is.null(data) || (!is.data.frame(data) && length(dim(data)) > 1)) {
    given <- if (is.matrix(data)) colnames(data)
    check_labels(given, encoded_names(columns), "the columns")
    return(data)
  }
  if (is.data.frame(data) && !is.null(columns)) {
    return(do.call(cbind, lapply(columns, encode_column, data)))
  }
  if (!is.data.frame(data) && length(columns) == 1) {
    data <- encode_column(columns[[1]], stats::setNames(list(data), columns[[1]]$name))
  }
  as.matrix(data)
}

check_labels <- function(given, fitted, what) {
  if (length(given) && length(fitted) && !identical(as.character(given), as.character(fitted))) {
    stop(what, " are not those that the model was fitted with, in the same order", call. = FALSE)
  }
}

numeric_array <- function(values, name) {
  if (!is.numeric(values) && !is.logical(values)) {
    stop(
      name,
      " must be numeric, but is of class ",
      class(values)[1],
      " and type ",
      typeof(values),
      call. = FALSE
    )
  }
  values
}

# For each encoded column, the position of the one that it came from.
column_owners <- function(columns) {
  rep(seq_along(columns), vapply(columns, function(column) length(encoded_names(list(column))), 0L))
}
