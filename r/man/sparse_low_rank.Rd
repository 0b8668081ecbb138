\name{sparse_low_rank}
\alias{sparse_low_rank}
\alias{sparse_low_rank_cv}
\alias{partial_quantile}
\alias{envelope_pls}
\alias{cp_quantile}
\alias{tucker_quantile}
\alias{pca_quantile}
\title{Quantile Regression on Matrices and Tensors}
\description{
Each observation is a matrix or a tensor, and the coefficient has its shape.
\code{sparse_low_rank} penalises it to be sparse and of low rank, and \code{sparse_low_rank_cv} chooses
those penalties by cross-validation. The others build it from a small factor for each mode: by partial
quantile regression, envelope PLS (for the mean), a CP or a Tucker decomposition, or principal
components.
}
\usage{
sparse_low_rank(X, y, quantile = 0.5, ..., weights = NULL,
  covariates = NULL, groups = NULL, keep_data = TRUE)
sparse_low_rank_cv(X, y, quantile = 0.5, ..., weights = NULL,
  covariates = NULL, groups = NULL, keep_data = TRUE)
partial_quantile(X, y, quantile = 0.5, ..., weights = NULL,
  covariates = NULL, groups = NULL, keep_data = TRUE)
envelope_pls(X, y, quantile = NULL, ..., weights = NULL,
  covariates = NULL, groups = NULL, keep_data = TRUE)
cp_quantile(X, y, quantile = 0.5, ..., weights = NULL,
  covariates = NULL, groups = NULL, keep_data = TRUE)
tucker_quantile(X, y, quantile = 0.5, ..., weights = NULL,
  covariates = NULL, groups = NULL, keep_data = TRUE)
pca_quantile(X, y, quantile = 0.5, ..., weights = NULL,
  covariates = NULL, groups = NULL, keep_data = TRUE)
}
\arguments{
  \item{X}{An array with the observations on its first axis. Its \code{dimnames} label the results.
    Symmetric matrices may be stored as one triangle, or with an infinite or missing diagonal.}
  \item{y}{The response.}
  \item{quantile}{One or more levels, each strictly between 0 and 1. \code{envelope_pls} takes none.}
  \item{\dots}{The estimator's parameters, by their names in Python: \code{alpha_nuclear} and
    \code{alpha_l1} for the penalties, and \code{ranks}, \code{rank} or \code{n_components} for the factors.
    \code{cv} is a number of folds, or a list of splits that each give rows as \code{train} and
    \code{test}. \code{n_jobs} is a number of threads, and does not change the result.}
  \item{weights}{Relative weights of the observations.}
  \item{covariates}{A vector, matrix or data frame that enters linearly, with no penalty.}
  \item{groups}{A label for each observation. Folds and resamples keep a group together.}
  \item{keep_data}{Whether the fit holds its data. Residuals, tests and intervals need them.}
}
\value{
A fit of class \code{"quantensor"}; see \code{\link{quantensor-methods}}. It is plain data, so
\code{saveRDS} keeps it.
}
\examples{
X <- array(rnorm(150 * 12), c(150, 4, 3), list(NULL, letters[1:4], c("low", "mid", "high")))
y <- 3 * X[, "b", "high"] + rnorm(150)
fit <- sparse_low_rank(X, y, quantile = 0.75)
round(coef(fit), 1)
plot(fit)
}
