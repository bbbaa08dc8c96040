# Every op on awkward numbers, against PyTorch.
