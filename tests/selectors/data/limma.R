# Writes the inputs of test_moderated.py, and limma's answers. Run it in this folder: Rscript limma.R
library(limma)
set.seed(1)
n <- 18
p <- 30
samples <- data.frame(
  two = rep(c("a", "b"), length.out = n), three = rep(c("a", "b", "c"), length.out = n),
  dose = round(runif(n), 2), pair = rep(1:9, each = 2), age = round(rnorm(n, 60, 10)),
  batch = sample(rep(c("x", "y", "z"), 6))
)
noise <- function() matrix(rnorm(p * n), p)
varied <- round(8 + noise() * sqrt(4 / rchisq(p, 4)) + (1:p <= 5) %o% (samples$two == "b") * 2, 3)
varied[6, ] <- 3
gappy <- varied
gappy[runif(p * n) < 0.1] <- NA
gappy[7, ] <- NA
gappy[8, samples$two == "a"] <- NA
gappy[9, -(1:2)] <- NA
gappy[10, samples$batch == "x"] <- NA
# Variances more alike than chance would have them: the prior's degrees of freedom are infinite.
alike <- round(t(scale(t(noise()))), 3)
matrices <- list(varied = varied, gappy = gappy, alike = alike)

answer <- function(values, outcome, covariates = NULL, paired = FALSE) {
  X <- matrices[[values]]
  terms <- c(if (paired) "factor(pair)", covariates, outcome)
  design <- model.matrix(reformulate(terms), samples)
  tested <- which(attr(design, "assign") == length(terms))
  fit <- suppressWarnings(eBayes(lmFit(X, design)))
  top <- topTable(fit, tested, p, sort.by = "none")
  if (length(tested) > 1 && anyNA(X)) {
    # limma's F takes the coefficients' correlations from the complete design. Give each gene its own.
    for (g in which(rowSums(is.na(X)) > 0 & !is.na(top$F))) {
      seen <- !is.na(X[g, ])
      own <- lmFit(X[g, seen, drop = FALSE], design[seen, ])
      own$t <- fit$t[g, , drop = FALSE]
      top$F[g] <- classifyTestsF(own[, tested], fstat.only = TRUE)
      top$P.Value[g] <- pf(top$F[g], length(tested), fit$df.residual[g] + fit$df.prior, lower.tail = FALSE)
    }
  }
  data.frame(
    design = paste(values, outcome, paste(covariates, collapse = "+"), if (paired) "pair", sep = "/"),
    statistic = if (length(tested) > 1) top$F else top$t, p_value = top$P.Value,
    prior_df = fit$df.prior, prior_variance = fit$s2.prior
  )
}

answers <- rbind(
  answer("varied", "two"), answer("varied", "three", c("age", "batch")), answer("varied", "dose", "batch"),
  answer("varied", "two", paired = TRUE), answer("gappy", "two"), answer("gappy", "two", c("age", "batch")),
  answer("gappy", "two", "age", paired = TRUE), answer("gappy", "three", "age"),
  answer("alike", "two"), answer("alike", "three")
)
answers[-1] <- signif(answers[-1], 10)
save <- function(table, name) write.csv(table, paste0("limma_", name, ".csv"), row.names = FALSE, quote = FALSE)
save(answers, "answers")
save(samples, "samples")
for (name in names(matrices)) save(t(matrices[[name]]), name)
writeLines(paste("limma", packageVersion("limma"), "on", R.version.string), "limma_version.txt")
