# Writes the inputs of test_combat.py, and sva's answers. Run it in this folder: Rscript combat.R
library(sva)
set.seed(1)
p <- 20
batch <- sample(rep(1:3, c(4, 5, 7)))
values <- matrix(rnorm(p * 16), p) * (1 + batch[col(matrix(0, p, 16))] / 3) + matrix(rnorm(p * 3, 8), p)[, batch]
values <- round(values, 2)
values[3, batch == 2] <- 5
gappy <- values
gappy[cbind(c(1, 4, 4, 9, 15), c(2, 3, 11, 16, 7))] <- NA
cases <- list(whole = list(values, batch), gappy = list(gappy, batch), lone = list(values, c(4, batch[-1])))
rows <- lapply(names(cases), function(name) {
  X <- cases[[name]][[1]]
  batch <- cases[[name]][[2]]
  data.frame(case = name, batch = batch, given = t(X), corrected = signif(t(ComBat(X, batch)), 10))
})
write.csv(do.call(rbind, rows), "combat.csv", row.names = FALSE, quote = FALSE)
writeLines(paste("sva", packageVersion("sva"), "on", R.version.string), "combat_version.txt")
