"""What a curious coordinator can learn, measured on the product's own rounds."""
