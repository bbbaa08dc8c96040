# Random programs, run through Gradus and through PyTorch.
