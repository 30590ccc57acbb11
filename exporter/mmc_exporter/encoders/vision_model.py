"""A Hugging Face vision model as an encoder."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import loky
import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from safetensors.torch import load_file

from mmc_exporter.encoders.model_folder import ModelFolder
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.pixels.pictures import Picture

GPU_BATCH = 32


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware supports it, else float32.

    bfloat16 is three times faster than float32 where the hardware has it, and four times slower where not.
    """
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.bfloat16 if native else torch.float32


class VisionModel(torch.nn.Module):
    """Maps each picture to an embedding: the CLS token where the model has one, else its pooled features."""

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__()
        self.folder = folder
        self.pretrained, self.absent = _load(folder)
        tower, absent = self.tower(), self.absent
        # A classifier's checkpoint has no pooler, and transformers fills one with random numbers.
        self.has_pooler = not any("pooler." in name for name in absent)
        self.has_cls = any(name.endswith(("cls_token", "class_embedding")) for name, _ in tower.named_parameters())
        if any("pooler." not in name and not name.endswith("mask_token") for name in absent):
            raise ExporterError(f"The weights of the encoder {folder.name} do not fill its model. Fetch it again.")

    def tower(self) -> torch.nn.Module:
        """The image half of a model such as CLIP, or else the whole."""
        return getattr(self.pretrained, "vision_model", self.pretrained)

    def forward(self, pictures: Sequence[Picture]) -> torch.Tensor:
        weight = next(self.tower().parameters())
        rgb = np.stack([np.broadcast_to(np.atleast_3d(p), (*p.shape[:2], 3)) for p in pictures])
        values = torch.from_numpy(rgb).to(weight.device) / 255
        values = (values - values.new_tensor(self.folder.mean)) / values.new_tensor(self.folder.std)
        if getattr(self.pretrained.config, "num_channels", 3) == 1:
            values = values.mean(dim=3, keepdim=True)
        return self.pool(self.tower()(pixel_values=values.permute(0, 3, 1, 2).to(weight.dtype)))

    def pool(self, output: Mapping[str, torch.Tensor]) -> torch.Tensor:
        states = output["last_hidden_state"].float()
        if self.has_cls and states.ndim == 3:
            return states[:, 0]
        if self.has_pooler and output.get("pooler_output") is not None:
            return output["pooler_output"].float().flatten(1)
        return states.mean(dim=(2, 3) if states.ndim == 4 else 1)


class LocalEncoder:
    def __init__(self, folder: ModelFolder) -> None:
        self.size = folder.size
        self.device = best_device()
        self.model = VisionModel(folder).to(self.device, best_dtype(self.device)).eval()
        # On a CPU, one image to a thread: an embedding then depends on neither its batch nor the number of cores.
        self.batch, workers = (1, loky.cpu_count()) if self.device.type == "cpu" else (GPU_BATCH, 1)
        self.threads = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))

    def embed(self, pictures: Sequence[Picture]) -> NDArray[np.float32]:
        batches = [pictures[start : start + self.batch] for start in range(0, len(pictures), self.batch)]
        name = self.model.folder.name
        try:
            embeddings = np.concatenate(list(self.threads.map(self._embed, batches)))
        except (RuntimeError, TypeError, ValueError, KeyError) as error:
            raise ExporterError(
                f"The encoder {name} failed on a picture of {self.size} px ({_first_line(error)}). "
                "Check that it is a vision model, and that there is memory for it."
            ) from None
        if not np.isfinite(embeddings).all():
            raise ExporterError(f"The encoder {name} gives values that are not finite. Fetch or train it again.")
        return embeddings

    def _embed(self, pictures: Sequence[Picture]) -> NDArray[np.float32]:
        with torch.inference_mode():
            return self.model(pictures).cpu().numpy()


def _load(folder: ModelFolder) -> tuple[transformers.PreTrainedModel, set[str]]:
    """The model in float32, and the names of the weights that its files lack.

    transformers gets tensors rather than the folder, whose config or index could point it at a pickle.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(folder.path, trust_remote_code=False, local_files_only=True)
        config._attn_implementation = None  # a config may name a kernel to download and run
        if hasattr(config, "quantization_config"):
            raise ValueError("it is quantised")
        if hasattr(config, "mask_ratio"):
            config.mask_ratio = 0.0  # a masked autoencoder would hide patches at random
        tensors = {name: tensor for file in folder.weights for name, tensor in load_file(file).items()}
        model, report = transformers.MODEL_MAPPING[type(config)].from_pretrained(  # type: ignore[attr-defined]
            None, config=config, state_dict=tensors, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:  # each architecture fails in its own way
        raise ExporterError(
            f"The encoder {folder.name} cannot be loaded ({_first_line(error)}). "
            "Name a vision model whose architecture is part of transformers: a model's own code is never run."
        ) from None
    return model, set(report["missing_keys"])


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
