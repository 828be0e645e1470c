# Prints the seconds for one doubly robust refit. Arguments: doubles by column, rows, replicates.
arguments <- commandArgs(TRUE)
data <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), as.integer(arguments[2]))
family <- if (all(data[, 2] %in% 0:1)) binomial() else gaussian()

effect <- function(data, rows) {
  treated <- data[rows, 1]
  y <- data[rows, 2]
  x <- data[rows, -(1:2)]
  score <- glm.fit(x, treated, family = binomial())$fitted.values
  diff(sapply(0:1, function(arm) {
    member <- treated == arm
    beta <- glm.fit(x[member, ], y[member], family = family)$coefficients
    fitted <- family$linkinv(drop(x %*% replace(beta, is.na(beta), 0)))
    mean(fitted) + weighted.mean(y - fitted, member / abs(1 - arm - score))
  }))
}

replicates <- as.integer(arguments[3])
cat(system.time(boot::boot(data, effect, replicates))[["elapsed"]] / (replicates + 1))
