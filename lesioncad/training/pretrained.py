"""Public weights that training starts from."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor

from lesioncad.errors import InputError


def download_weights(name: str) -> dict[str, Tensor]:
    try:
        return load_file(hf_hub_download(name, "model.safetensors"))
    except OSError as error:
        raise InputError(f"{name} cannot be downloaded. Go online, or train without pretrained weights.") from error
