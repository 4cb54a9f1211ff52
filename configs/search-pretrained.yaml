# Fine-tuning on photos: pba search FOLDER --config configs/search-pretrained.yaml
version: 1
model: timm:resnet18.a1_in1k
pretrained: true
image_size: 128
epochs: 20
