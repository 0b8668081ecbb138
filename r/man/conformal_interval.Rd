\name{conformal_interval}
\alias{conformal_interval}
\alias{predict.quantensor_conformal}
\alias{bootstrap}
\title{Prediction Intervals and the Bootstrap}
\description{
\code{conformal_interval} fits the estimator again at the two levels that enclose \code{coverage},
and corrects that band on rows that it held out. \code{bootstrap} repeats the whole fit on resampled
rows or groups, any choice of penalties or ranks included. It takes no smooth model.
}
\usage{
conformal_interval(fit, coverage = 0.9, cv = 0.25, ordered = FALSE,
  random_state = 0)
\method{predict}{quantensor_conformal}(object, newdata, covariates = NULL, ...)
bootstrap(fit, n_resamples = 200, coverage = 0.95, random_state = 0)
}
\arguments{
  \item{fit}{A fit from one of this package's estimators.}
  \item{coverage}{The share of new rows, or of resamples, that an interval should hold.}
  \item{cv}{A share of the rows to hold out, a number of folds for CV+, or a list of splits.}
  \item{ordered}{Whether to hold out the last rows, as for a series.}
  \item{random_state}{The seed. R's own generator is not used.}
  \item{object}{A result of \code{conformal_interval}.}
  \item{newdata, covariates}{As in \code{\link{predict.quantensor}}.}
  \item{\dots}{Not used.}
  \item{n_resamples}{The number of fits.}
}
\value{
\code{predict} gives a matrix with the columns \code{lower} and \code{upper}.

\code{bootstrap} gives a list. \code{estimate}, \code{standard_error}, \code{lower}, \code{upper} and
\code{selection_frequency} are shaped like \code{coef(fit)}, and \code{replicates} has a row for each
resample. \code{others} holds the same for the intercept and the covariates.
}
\examples{
fit <- linear_quantile(mag ~ stations + depth, quakes)
predict(conformal_interval(fit), quakes[1:3, ])
bootstrap(fit, n_resamples = 50)
}
