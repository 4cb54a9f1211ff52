# Ho et al. 2019: retraining on all of CIFAR-10. Add --schedule.
version: 1
data: cifar10
model: wrn-28-10
val_size: 0
epochs: 200
batch_size: 128
lr: 0.1
weight_decay: 5e-4
