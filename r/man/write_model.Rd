\name{write_model}
\alias{write_model}
\alias{read_model}
\title{Model Files}
\description{
A model file is one JSON document that R, Python, Rust and C all read and write. Reading it runs no
code, and a write that fails leaves any old file whole.
}
\usage{
write_model(fit, path)
read_model(path)
}
\arguments{
  \item{fit}{A fit from one of this package's estimators.}
  \item{path}{The file's name.}
}
\details{
The file holds no data and no formula. A model that is read takes each variable, factors included,
from the column of that name. A computed term such as \code{log(x)} or \code{a:b} must be a column
of its own, named as its coefficient is. To keep the formula for R alone, use \code{\link{saveRDS}}.
}
\value{
\code{write_model} returns \code{path} invisibly, and \code{read_model} a fit.
}
\examples{
path <- tempfile(fileext = ".json")
write_model(linear_quantile(Sepal.Length ~ Petal.Length + Species, iris), path)
predict(read_model(path), iris[1:3, ])
}
