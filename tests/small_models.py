"""Model folders with random weights, which load and run in milliseconds."""

import torch
import transformers

LAYERS = {
    "image_size": 32,
    "patch_size": 8,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
}


def save_model(model, folder, **options):
    model.save_pretrained(folder, **options)
    (folder / "preprocessor_config.json").write_text('{"size": {"height": 32, "width": 32}}')
    return folder


def small_vit(folder, seed=0, **options):
    torch.manual_seed(seed)
    return save_model(transformers.ViTModel(transformers.ViTConfig(**LAYERS)), folder, **options)
