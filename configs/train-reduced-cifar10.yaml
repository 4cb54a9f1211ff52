# Ho et al. 2019: retraining on 4,000 images of CIFAR-10. Add --schedule.
version: 1
data: cifar10
model: wrn-28-10
train_size: 4000
val_size: 2000
epochs: 200
batch_size: 128
lr: 0.05
weight_decay: 5e-3
