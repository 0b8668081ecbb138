library(testthat)
library(quantensor)

test_check("quantensor")
