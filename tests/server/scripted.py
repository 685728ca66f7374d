"""A model that recites. Its layer adds nothing, and its output matrix leads each token of a script to the next."""

from pathlib import Path

import gguf
import numpy as np

from tests.server.harness import Server

TEMPLATES = Path(__file__).parents[1] / "chat/templates"

WIDTH = 256  # a dimension for each token of the scripts, and the first for all other tokens
PIECE = 11  # bytes in a token, wherever characters or tags end
NEXT, CHOSEN, STUCK = 100, 50, 30  # logits

VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
HIDDEN = [byte for byte in range(256) if byte not in VISIBLE]
ALPHABET = {byte: chr(byte) for byte in VISIBLE} | {byte: chr(256 + index) for index, byte in enumerate(HIDDEN)}


def write_model(path, scripts, template):
    """Returns each script's first token. One that starts with <tool_call> has that tag as a token."""
    tokens = [ALPHABET[byte] for byte in range(256)] + ["aa", "<|im_start|>", "<|im_end|>"]
    types = [gguf.TokenType.NORMAL] * 257 + [gguf.TokenType.CONTROL] * 2
    end = len(tokens) - 1
    starts, following = {}, {}
    for name, script in scripts.items():
        starts[name] = len(tokens)
        if script.startswith("<tool_call>"):
            tokens.append("<tool_call>")
            types.append(gguf.TokenType.USER_DEFINED)
        spelled = script.removeprefix("<tool_call>").encode().decode("latin-1").translate(ALPHABET)
        tokens += [spelled[at : at + PIECE] for at in range(0, len(spelled), PIECE)]
        types += [gguf.TokenType.NORMAL] * (len(tokens) - len(types))
        following |= {token: token + 1 for token in range(starts[name], len(tokens))} | {len(tokens) - 1: end}

    embedding, logits = np.zeros((2, len(tokens), WIDTH), np.float32)
    embedding[: end + 1, 0] = 1
    logits[end] = STUCK
    logits[list(starts.values()), 1:] = -NEXT
    for dimension, (token, successor) in enumerate(following.items(), 1):
        embedding[token, dimension] = 1
        logits[successor, dimension] = NEXT

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(WIDTH // 64)
    writer.add_layer_norm_rms_eps(1e-9)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen35")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges(["a a"])
    writer.add_chat_template((TEMPLATES / f"{template}.jinja").read_text())
    writer.add_tensor("token_embd.weight", embedding)
    writer.add_tensor("output.weight", logits / np.float32(WIDTH**0.5))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return starts


class ScriptedServer(Server):
    def __init__(self, folder, scripts, *flags, template="tagged"):
        self._starts = write_model(folder / "scripted.gguf", scripts, template)
        super().__init__("serve", "-m", folder / "scripted.gguf", "--temp", "0", "-t", "1", *flags)

    def saying(self, name):
        """The fields that make the model recite a script."""
        return {"logit_bias": [[self._starts[name], CHOSEN]]}
