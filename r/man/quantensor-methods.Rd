\name{quantensor-methods}
\alias{quantensor-methods}
\alias{coef.quantensor}
\alias{predict.quantensor}
\alias{plot.quantensor}
\alias{summary.quantensor}
\alias{print.quantensor}
\alias{fitted.quantensor}
\alias{residuals.quantensor}
\alias{nobs.quantensor}
\alias{strongest_terms}
\alias{fitted_attribute}
\alias{d2_score}
\alias{penalty_path}
\title{What a Fit Can Tell}
\description{
Coefficients, predictions, tables and figures. \code{print}, \code{fitted}, \code{residuals},
\code{nobs} and \code{update} work too.
}
\usage{
\method{coef}{quantensor}(object, part = c("X", "others"), ...)
\method{predict}{quantensor}(object, newdata = NULL, covariates = NULL, ...)
\method{summary}{quantensor}(object, ...)
\method{plot}{quantensor}(x, quantile = NULL, count = 9, ...)
strongest_terms(fit, count = 10, quantile = NULL)
fitted_attribute(fit, name, quantile = NULL)
d2_score(fit, newdata, y, covariates = NULL, weights = NULL)
penalty_path(fit, ...)
}
\arguments{
  \item{object, x, fit}{A fit from one of this package's estimators.}
  \item{part}{\code{"others"} gives the intercept and the covariates' slopes alone.}
  \item{newdata}{A data frame, or an array like that of the fit. A row of a table with a missing value
    gives \code{NA}.}
  \item{covariates}{Those of the new rows, for a fit to arrays.}
  \item{quantile}{Which of the fit's levels to show. The default is the first.}
  \item{count}{The most terms to show.}
  \item{name}{An attribute's name in Python, such as \code{"dual_gap_"} or \code{"ranks_"}.}
  \item{y, weights}{The responses and weights of the new rows.}
  \item{\dots}{For \code{plot}, graphical parameters. For \code{summary}, the arguments of
    \code{\link{coefficient_table}}. For \code{penalty_path}, penalties by name, with a value for each step.}
}
\value{
\code{coef} gives a named vector for a linear or quadratic model, an array for a model of arrays, and a
list of values at the knots for a smooth one. Several levels add a last axis, there and in
\code{predict}, whose levels never cross.

\code{strongest_terms} gives a data frame of effects per standard deviation. It leaves out the collinear
columns of an unpenalised linear fit, and a warning names them. \code{d2_score} gives the
share of the best constant's loss that is removed, at each level. \code{penalty_path} gives a list of
fits, each started from the one before.
}
\examples{
fit <- linear_quantile(mpg ~ wt + hp + factor(cyl), mtcars)
predict(fit, mtcars[1:3, ])
strongest_terms(fit)
sapply(penalty_path(fit, alpha_l1 = c(0.3, 0.1, 0.01)), coef)
}
