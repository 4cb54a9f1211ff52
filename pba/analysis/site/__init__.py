"""How the images of another site differ from the training images, found without labels."""
