"""Draws a plan for each image, and applies it to plain tensors of images and targets."""
