# Ho et al. 2019: the search on 1,000 images of SVHN.
version: 1
data: svhn
preset: paper
model: wrn-40-2
train_size: 1000
val_size: 2000
epochs: 160
batch_size: 128
lr: 0.1
weight_decay: 5e-3
forbid: [mirror, shift, cutout]  # the final cutout; the operation Cutout stays
