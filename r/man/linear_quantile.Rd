\name{linear_quantile}
\alias{linear_quantile}
\alias{linear_quantile_cv}
\alias{quadratic_quantile}
\alias{quadratic_quantile_cv}
\alias{smooth_quantile}
\title{Quantile Regression on a Table}
\description{
\code{linear_quantile} is the model of \code{quantreg::rq}, with an optional lasso.
\code{quadratic_quantile} adds every square and pairwise product, under penalties that make them
sparse and of low rank. \code{smooth_quantile} fits a curve for each variable, and a surface for each
pair that matters. The functions that end in \code{_cv} choose their penalties by cross-validation.
}
\usage{
linear_quantile(formula, data = NULL, quantile = 0.5, ..., weights, subset,
  groups, covariates = NULL, na.action = getOption("na.action"),
  contrasts = NULL, keep_data = TRUE)
linear_quantile_cv(formula, data = NULL, quantile = 0.5, ..., weights, subset,
  groups, covariates = NULL, na.action = getOption("na.action"),
  contrasts = NULL, keep_data = TRUE)
quadratic_quantile(formula, data = NULL, quantile = 0.5, ..., weights, subset,
  groups, covariates = NULL, na.action = getOption("na.action"),
  contrasts = NULL, keep_data = TRUE)
quadratic_quantile_cv(formula, data = NULL, quantile = 0.5, ..., weights, subset,
  groups, covariates = NULL, na.action = getOption("na.action"),
  contrasts = NULL, keep_data = TRUE)
smooth_quantile(formula, data = NULL, quantile = 0.5, ..., weights, subset,
  groups, covariates = NULL, na.action = getOption("na.action"),
  contrasts = NULL, keep_data = TRUE)
}
\arguments{
  \item{formula, data, subset, na.action, contrasts}{As in \code{\link{lm}}. Offsets are not supported.}
  \item{quantile}{One or more levels, each strictly between 0 and 1.}
  \item{\dots}{The estimator's parameters, by their names in Python. \code{alpha_l1} is the lasso's
    strength and \code{alpha_nuclear} the nuclear norm's, each a number or \code{"auto"}.
    \code{loss = "squared_error"} fits the mean. \code{monotone = c(age = 1)} makes a smooth curve rise.
    \code{cv} is a number of folds, or a list of splits that each give rows as \code{train} and
    \code{test}. \code{n_jobs} is a number of threads, and does not change the result.}
  \item{weights}{Relative weights of the rows, looked up in \code{data}.}
  \item{groups}{A label for each row, looked up in \code{data}. Folds, tests and resamples keep the rows
    of a group together.}
  \item{covariates}{A one-sided formula of terms that enter linearly, with no penalty. A quadratic model
    moves a factor with over 100 levels here, and warns of it.}
  \item{keep_data}{Whether the fit holds its data. Residuals, tests and intervals need them.}
}
\value{
A fit of class \code{"quantensor"}; see \code{\link{quantensor-methods}}. It is plain data, so
\code{saveRDS} keeps it.
}
\examples{
fit <- linear_quantile(Ozone ~ Temp + Wind, airquality, quantile = c(0.5, 0.9))
summary(fit)

strongest_terms(quadratic_quantile(Ozone ~ Temp + Wind + Solar.R, airquality))
plot(smooth_quantile(Ozone ~ Temp + Wind, airquality))
}
