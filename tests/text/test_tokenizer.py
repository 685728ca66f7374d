"""The tokenizer gives the same ids as Hugging Face's `tokenizers`."""

import json
import random
import unicodedata

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import GemmaTokenizer

from tests.text.text_driver import ROOT, run_driver, smollm2_file

NORMAL, CONTROL, USER_DEFINED, BYTE = 1, 3, 4, 6
FALLBACK_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = {
    "qwen35": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + SPACES,
    "qwen2": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES,
    "llama-bpe": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES,
}

FRAGMENTS = [
    *["the", "The", " quick", "ing", "a", "aaa", "I'm", "'s", "'S", "'ſ", "'LL", "'Re", "don't", "’s", "_x"],
    *[" ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", "\r", "\v", "\f", "\0", "\x04", "\x1c", "\x7f", "\x85"],
    *["\xa0", "\xad", "\u180e", "\u2003", "\u200b", "\u2028", "\u3000", "\ufeff", "\U0010ffff"],
    *["1", "42", "1234567", "3.14", "²", "Ⅷ", "٣٤", "½", ".", "...", "!?", "();", "->", "<", "<|", "|>"],
    *["é", "e\u0301", "\u0301", "\u0323\u0307", "\u0307\u0323", "\u0338", "\u212b", "\u0958", "\u1f82", "ß"],
    *["한글", "\u1112\u1161\u11ab", "\u1100", "\u1161", "\u11a7", "\u11a8", "你好世界", "\uf900", "か\u3099"],
    *["привет", "مَرْحَبًا", "नमस्ते", "สวัสดี", "🙂", "👩\u200d💻", "🇩🇪", "❤\ufe0f"],
    *["<|im_start|>", "<|im_end|>", "<|im_", "<think>", "</think>", "<think>\n", "<think"],
    *["\u2581", "\u2581\u2581a", "<0x41>", "\n\n\n\n\n", "> </"],
]


def random_texts(seed, count):
    rng = random.Random(seed)

    def old_character():
        # The libraries on the two sides know different versions of Unicode.
        while True:
            character = chr(rng.randrange(rng.choice([0x80, 0x1000, 0x3100, 0x30000])))
            if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs"):
                return character

    def piece():
        return rng.choice(FRAGMENTS) if rng.random() < 0.75 else old_character()

    return ["".join(piece() for _ in range(rng.randrange(30))) for _ in range(count)]


TEXTS = [
    *FRAGMENTS,
    *random_texts(seed=1, count=2000),
    *[unit * 3001 for unit in ("a", " ", "\n ", "1", "\u0307\u0323")],
    (ROOT / "src/text/bpe.cpp").read_text(encoding="utf-8"),
]


def train(name):
    """A small vocabulary, whose merges ignore word boundaries so that a wrong split shows in the ids."""
    tokenizer = Tokenizer(models.BPE())
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = to_bytes
    trainer = trainers.BpeTrainer(vocab_size=3000, initial_alphabet=to_bytes.alphabet(), show_progress=False)
    tokenizer.train_from_iterator(random_texts(seed=2, count=1500), trainer)

    model = json.loads(tokenizer.to_str())["model"]
    added = ["<|im_start|>", "<|im_end|>", "<think>", "</think>", "<think>\n"]
    merges = [(left, right) for left, right in model["merges"] if not {left, right, left + right} & set(added)]
    words = [word for word in model["vocab"] if word not in added]
    whole_words = name == "llama-bpe"
    if whole_words:
        merges = merges[: len(merges) // 8]  # leaves tokens that only a whole word can reach
    tokenizer.model = models.BPE({word: id for id, word in enumerate(words)}, merges, ignore_merges=whole_words)

    if name == "gpt-2":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    elif name == "smollm":
        tokenizer.pre_tokenizer = Tokenizer.from_str(smollm2_file("tokenizer.json")).pre_tokenizer
    else:
        split = pre_tokenizers.Split(Regex(PATTERNS[name]), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
    if name.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_tokens([AddedToken(text, normalized=False, special=text.startswith("<|")) for text in added])
    return tokenizer


def train_gemma(split_in_training):
    """With `transformers`' own pipeline. Rare characters are left to the bytes."""
    trained = Tokenizer(models.BPE())
    trained.normalizer = normalizers.Replace(" ", "\u2581")
    if split_in_training:  # as in the real vocabulary, whose merges seldom cross the start of a word
        trained.pre_tokenizer = pre_tokenizers.Split(Regex("\u2581+|\n+"), "merged_with_next")
    texts = [text.replace("<", "") for text in random_texts(seed=2, count=1500)]  # so that no merge spells a tag
    trained.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=2000, limit_alphabet=150, show_progress=False))
    model = json.loads(trained.to_str())["model"]
    words = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *FALLBACK_BYTES, *model["vocab"]]
    vocabulary = {word: id for id, word in enumerate(words)}
    tokenizer = GemmaTokenizer(vocab=vocabulary, merges=list(map(tuple, model["merges"]))).backend_tokenizer
    added = ["<|im_start|>", "<think>", "\u2581\u2581a"]
    tokenizer.add_tokens([AddedToken(text, normalized=False, special=text.startswith("<|")) for text in added])
    return tokenizer


def vocabulary_of(tokenizer, name):
    tokens = [tokenizer.id_to_token(id) for id in range(tokenizer.get_vocab_size())]
    types = [BYTE if token in FALLBACK_BYTES else NORMAL for token in tokens]
    for id, token in tokenizer.get_added_tokens_decoder().items():
        types[id] = CONTROL if token.special else USER_DEFINED
    merges = [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    return {"tokens": tokens, "types": types, "merges": merges, "pre_tokenizer": name}


def assert_same_ids(tokenizer, name):
    vocabulary = vocabulary_of(tokenizer, name)
    for parse_control in (True, False):
        tokenizer.encode_special_tokens = not parse_control
        results = run_driver({"vocabulary": vocabulary, "texts": TEXTS, "parse_control": parse_control})
        for text, ids in zip(TEXTS, results, strict=True):
            assert ids == tokenizer.encode(text, add_special_tokens=False).ids, ascii(text)


def test_smollm2():
    assert_same_ids(Tokenizer.from_str(smollm2_file("tokenizer.json")), "smollm")


@pytest.mark.parametrize("split_in_training", [False, True])
def test_gemma4(split_in_training):
    assert_same_ids(train_gemma(split_in_training), "gemma4")


@pytest.mark.parametrize("name", [*PATTERNS, "gpt-2", "smollm"])
def test_pre_tokenizer(name):
    assert_same_ids(train(name), name)
