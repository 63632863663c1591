"""The engine: devices, blocks of a matrix, and batches of training sets."""
