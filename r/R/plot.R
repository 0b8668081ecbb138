# Figures of a fit: each kind of model has its own.

# Calls `draw` with the defaults that the user's arguments do not replace.
draw_with <- function(draw, defaults, ...) {
  given <- list(...)
  do.call(draw, c(defaults[!names(defaults) %in% names(given)], given))
}

# Draws a panel for each item.
panels <- function(items, draw) {
  if (length(items) > 1) {
    old <- graphics::par(mfrow = grDevices::n2mfrow(length(items)), mar = c(4, 4, 2, 1))
    on.exit(graphics::par(old))
  }
  for (item in items) {
    draw(item)
  }
}

# Drawn as a matrix is printed, with zero in the middle of the colours.
heat_map <- function(values, main, ...) {
  limit <- max(abs(values), .Machine$double.xmin)
  upright <- t(values[rev(seq_len(nrow(values))), , drop = FALSE])
  modes <- names(dimnames(values)) %||% c("", "")
  draw_with(
    graphics::image,
    list(
      x = seq_len(ncol(values) + 1) - 0.5,
      y = seq_len(nrow(values) + 1) - 0.5,
      z = upright,
      zlim = c(-limit, limit),
      col = grDevices::hcl.colors(101, "Blue-Red 3"),
      axes = FALSE,
      main = main,
      xlab = modes[2],
      ylab = modes[1]
    ),
    ...
  )
  graphics::axis(1, seq_len(ncol(values)), colnames(values) %||% seq_len(ncol(values)), las = 2)
  graphics::axis(
    2,
    rev(seq_len(nrow(values))),
    rownames(values) %||% seq_len(nrow(values)),
    las = 1
  )
  graphics::box()
}

# Each entry's effect per standard deviation. Further modes are summed in squares.
plot_array <- function(fit, quantile, ...) {
  own <- at_level(fit, quantile)
  effects <- structure(own$coef_ * own$entry_scale_, dimnames = mode_labels(fit$document))
  if (isTRUE(own$symmetric_)) {
    effects <- pairs_summed(effects)
  }
  if (!is.matrix(effects)) {
    effects <- sqrt(apply(effects^2, 1:2, sum))
  }
  heat_map(effects, "Effect of one standard deviation", ...)
}

plot_strongest <- function(fit, quantile, count, ...) {
  terms <- strongest_terms(fit, count, quantile)
  if (!nrow(terms)) {
    return(graphics::plot.new())
  }
  defaults <- list(
    x = rev(terms$effect),
    labels = rev(terms$term),
    xlim = range(0, terms$effect),
    xlab = "Effect of one standard deviation",
    pch = 19
  )
  draw_with(graphics::dotchart, defaults, ...)
  graphics::abline(v = 0, col = "grey")
}

# Each coefficient against the level, with its band if it has one.
plot_process <- function(fit, count, ...) {
  ascending <- order(quantile_levels(fit))
  levels <- quantile_levels(fit)[ascending]
  estimates <- coef(fit)[, ascending, drop = FALSE]
  table <- if (has_standard_errors(fit)) coefficient_table(fit)
  panels(rownames(estimates)[seq_len(min(count, nrow(estimates)))], function(term) {
    band <- unlist(table[table$term == term, c("2.5%", "97.5%")][ascending, ])
    limits <- range(estimates[term, ], band, finite = TRUE)
    draw_with(
      graphics::plot,
      list(
        x = levels,
        y = estimates[term, ],
        type = "b",
        pch = 19,
        ylim = limits,
        main = term,
        xlab = "Quantile level",
        ylab = "Coefficient"
      ),
      ...
    )
    if (length(band)) graphics::matlines(levels, matrix(band, ncol = 2), lty = 2, col = "grey40")
  })
}

# The strongest curves, at every level, and surfaces, at one.
plot_smooth <- function(fit, quantile, count, ...) {
  own <- at_level(fit, quantile)
  columns <- smooth_columns(fit)
  knots <- Map(
    function(variable, column) variable$knots %||% as.character(column$categories),
    own$variables_,
    columns
  )
  names <- smooth_term_names(fit)
  panels(match(strongest_terms(fit, count, quantile)$term, names), function(term) {
    variables <- own$term_variables_[[term]] + 1
    if (length(variables) == 2) {
      labels <- lapply(knots[variables], format, digits = 3)
      names(labels) <- vapply(columns[variables], `[[`, "", "name")
      return(heat_map(structure(own$term_values_[[term]], dimnames = labels), names[term], ...))
    }
    values <- sapply(fit$document$fits, function(level) c(level$term_values_[[term]]))
    is_factor <- is.character(knots[[variables]])
    places <- if (is_factor) seq_len(nrow(values)) else c(knots[[variables]])
    draw_with(
      graphics::matplot,
      list(
        x = places,
        y = values,
        type = if (is_factor) "p" else "l",
        pch = 19,
        lty = 1,
        xaxt = if (is_factor) "n" else "s",
        xlab = names[term],
        ylab = "Effect"
      ),
      ...
    )
    if (is_factor) graphics::axis(1, places, knots[[variables]])
  })
}

plot.quantensor <- function(x, quantile = NULL, count = 9, ...) {
  kind <- model_kind(x)
  if (kind == "linear" && is.null(quantile) && length(quantile_levels(x)) > 1) {
    kind <- "process"
  }
  switch(
    kind,
    array = plot_array(x, quantile, ...),
    smooth = plot_smooth(x, quantile, count, ...),
    process = plot_process(x, count, ...),
    plot_strongest(x, quantile, count, ...)
  )
  invisible(x)
}
