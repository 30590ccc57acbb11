"""A real llama.cpp server on loopback, with a language model that is small enough for a CPU.

`make llama` installs the server, and runs this file to convert the model.
"""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from tests.services import free_port, wait_for

FOLDER = Path(__file__).parents[1] / ".llama_cache"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def llama_server(api_key, log):
    """Yields the server's base URL."""
    program, model = FOLDER / "server/bin/llama-server", FOLDER / "model.gguf"
    if not (program.exists() and model.exists()):
        raise RuntimeError("llama.cpp or its model is not installed. `make llama` installs them.")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [program, "--model", model, "--alias", "smollm2", "--api-key", api_key, "--offline", "--no-webui"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "2048", "--parallel", "1", "--threads", "1"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            wait_for(lambda: server.poll() is not None or urlopen(f"{url}/health").read(), 120)
            assert server.poll() is None, log.read_text()
            yield url
        finally:
            server.kill()


def convert(target):
    """Download the model, and write it in llama.cpp's format with its matrices in 8 bits."""
    import gguf
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file

    folder = Path(snapshot_download(MODEL, allow_patterns=["config.json", "tokenizer*.json", "model.safetensors"]))
    config, tokenizer, chat = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["attn_q"])
    writer.add_head_count_kv(heads["attn_k"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for theirs, tensor in load_file(folder / "model.safetensors").items():
        name, weights = names.get_name(theirs, [".weight"]), tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):
            # Rotary positions pair a head's two halves in transformers, and neighbouring rows in llama.cpp.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 2:
            writer.add_tensor(name, gguf.quantize(weights, eight_bits), raw_dtype=eight_bits)
        else:
            writer.add_tensor(name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(sys.argv[1])
