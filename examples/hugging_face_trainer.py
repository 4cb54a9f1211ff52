"""Fine-tuning with Hugging Face's Trainer, on class folders in train/, val/ and test/.

DATA=spots pba search --program examples.hugging_face_trainer:train
"""

import os

import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2
from transformers import AutoModelForImageClassification, Trainer, TrainingArguments

DATA = os.environ.get("DATA", "data")
SIDE = 64

# What it would use without a search. Name it to `pba compare` as --rival.
usual = v2.Compose([v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()])


def read(folder, augment):
    steps = [v2.Resize((SIDE, SIDE)), augment, v2.PILToTensor(), v2.ToDtype(torch.float32, True)]
    normalise = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return ImageFolder(folder, v2.Compose([*steps, normalise]))


def collate(samples):
    images, labels = zip(*samples, strict=True)
    return {"pixel_values": torch.stack(images), "labels": torch.tensor(labels)}


def train(trial, data=DATA, epochs=12, name="timm/resnet18.a1_in1k"):
    train_set = read(f"{data}/train", trial.augment)
    model = AutoModelForImageClassification.from_pretrained(
        name, num_labels=len(train_set.classes), ignore_mismatched_sizes=True
    )

    def errors(split, change):
        wrong = []
        for images, labels in DataLoader(read(f"{data}/{split}", change), batch_size=64):
            logits = model(pixel_values=images.to(model.device)).logits
            wrong.append(logits.argmax(1).cpu() != labels)
        return torch.cat(wrong)

    arguments = TrainingArguments(
        output_dir="fine-tuned",
        num_train_epochs=epochs,
        per_device_train_batch_size=32,
        learning_rate=2e-3,
        weight_decay=0.05,
        save_strategy="no",
        use_cpu=trial.device.type == "cpu",
    )
    trainer = Trainer(model, arguments, data_collator=collate, train_dataset=train_set)
    trial.fit(trainer, validate=lambda change: errors("val", change))
    trial.test(lambda change: errors("test", change))
    trainer.save_model()
