# Word images as classes: pba search FOLDER --config configs/search-words.yaml
version: 1
model: compact
image_size: 32x128
resize: pad
forbid: [mirror, turn]
