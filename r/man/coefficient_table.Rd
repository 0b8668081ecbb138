\name{coefficient_table}
\alias{coefficient_table}
\alias{compare_levels}
\alias{term_tests}
\alias{vcov.quantensor}
\alias{confint.quantensor}
\title{Tests of Coefficients and Terms}
\description{
For a linear fit with no penalty, \code{coefficient_table} gives errors, intervals and p-values, and
\code{compare_levels} asks whether the slopes are equal at all its levels. \code{term_tests} asks of
each term of a linear, quadratic or smooth model whether it matters, given the others.
}
\usage{
coefficient_table(fit, groups = NULL, iid = FALSE)
compare_levels(fit, groups = NULL, method = c("rank", "wald"))
term_tests(fit, groups = NULL)
\method{vcov}{quantensor}(object, groups = NULL, ...)
\method{confint}{quantensor}(object, parm = TRUE, level = 0.95, groups = NULL, ...)
}
\arguments{
  \item{fit, object}{A fit from one of this package's estimators.}
  \item{groups}{A cluster label for each row that the fit used. The default is the fit's own.}
  \item{iid}{Whether to assume that the errors are identically distributed.}
  \item{method}{By rank scores, or by Wald's statistic.}
  \item{parm}{The coefficients to give, by name or position.}
  \item{level}{The coverage, which must be 0.95.}
  \item{\dots}{Not used.}
}
\value{
Data frames, in which \code{q} controls the false discovery rate. \code{vcov} and \code{confint} give
matrices, with a last axis for several levels.
}
\examples{
fit <- linear_quantile(Ozone ~ Temp + Wind, airquality, quantile = c(0.25, 0.75))
coefficient_table(fit)
compare_levels(fit)
term_tests(quadratic_quantile(Ozone ~ Temp + Wind, airquality))
}
