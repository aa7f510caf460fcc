"""What the recipes share: data, features, training and the command line."""
