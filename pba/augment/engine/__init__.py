"""Applies policies: samples a plan for each image, then has a back end carry it out."""
