\name{association_test}
\alias{association_test}
\title{Does Any Entry Move the Quantiles?}
\description{
Tests, by rank scores, the null that no entry of \code{X} moves these quantiles of \code{y}, given
the covariates.
}
\usage{
association_test(X, y, quantile = 0.5, ..., weights = NULL, covariates = NULL,
  groups = NULL, networks = NULL)
}
\arguments{
  \item{X, y, quantile, weights, covariates}{As in \code{\link{sparse_low_rank}}.}
  \item{\dots}{\code{n_resamples}, \code{random_state} and \code{n_jobs}.}
  \item{groups}{A cluster label for each observation.}
  \item{networks}{For square matrices, a label for each region.}
}
\value{
A list. \code{p_value} is for all entries and levels together. \code{z}, \code{p_values},
\code{q_values} and \code{familywise_p_values} have the shape of one observation, with a last axis for
several levels. \code{entries} and \code{networks} are data frames, by entry and by pair of networks.
}
\examples{
X <- array(rnorm(150 * 12), c(150, 4, 3), list(NULL, letters[1:4], c("low", "mid", "high")))
y <- 3 * X[, "b", "high"] + rnorm(150)
association_test(X, y)
}
