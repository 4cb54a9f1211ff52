# Ho et al. 2019: the search on 4,000 images of CIFAR-10.
version: 1
data: cifar10
preset: paper
model: wrn-40-2
train_size: 4000
val_size: 2000
epochs: 200
batch_size: 128
lr: 0.1
weight_decay: 5e-4
