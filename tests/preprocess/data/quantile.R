# Writes the inputs and preprocessCore's answers that test_transforms.py reads. Run it in this folder.
library(preprocessCore)
set.seed(1)
complete <- round(matrix(rexp(40 * 7), 40) %*% diag(1:7), 1)
gappy <- complete
gappy[sample(length(gappy), 30)] <- NA
for (name in c("complete", "gappy")) {
  write.csv(get(name), paste0(name, ".csv"), row.names = FALSE)
  write.csv(normalize.quantiles(get(name)), paste0(name, "_normalized.csv"), row.names = FALSE)
}
target <- normalize.quantiles.determine.target(gappy[, 1:4])
write.csv(normalize.quantiles.use.target(gappy[, 5:7], target), "gappy_new_samples.csv", row.names = FALSE)
writeLines(paste("preprocessCore", packageVersion("preprocessCore")), "version.txt")
