"""The dataset, its batches and its loaders."""
