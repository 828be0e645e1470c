# glmnet's side of bench/penalty.py, on the arrays that it leaves in a folder. Prints JSON.
suppressMessages(library(glmnet))
setwd(commandArgs(TRUE)[1])
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
t <- numbers("t")
x <- new("dgCMatrix", i = as.integer(numbers("indices")), p = as.integer(numbers("indptr")),
         x = numbers("data"), Dim = c(length(t), length(numbers("indptr")) - 1L))
lambdas <- numbers("lambdas")
lambda <- numbers("lambda")
weights <- numbers("weights")
busy <- function(work) sum(system.time(work)[1:2])

cv_seconds <- busy(cv <- cv.glmnet(x, t, family = "binomial", lambda = lambdas,
                                   foldid = numbers("folds")))
refit_seconds <- min(sapply(list(1, c(8, 4, 2, 1.4, 1)), function(path) {
  busy(glmnet(x, t, family = "binomial", weights = weights, lambda = lambda * path))
}))
exact <- function(w) {
  as.vector(coef(glmnet(x, t, family = "binomial", weights = w, lambda = lambda, thresh = 1e-12)))
}
writeBin(exact(rep(1, length(t))), "coefficients")
writeBin(exact(weights), "replicate")
cat(sprintf('{"cv": %g, "refit": %g, "lambda": %.17g}\n', cv_seconds, refit_seconds, cv$lambda.min))
