"""Generated corpora, tiny random models, and a study that uses them."""

import csv
import json
import os
import random
import string
import subprocess
import sys
import time
from pathlib import Path

from hpc_ner.cluster.grid import prepared
from hpc_ner.config_loading import load_config
from hpc_ner.data.tags import Sentence
from hpc_ner.engine.task import run_task
from hpc_ner.engine.workers import work_here, work_in_processes
from hpc_ner.report.export import export_predictions
from hpc_ner.report.merge import merge
from hpc_ner.run import Run

FILLER = ["the", "a", "of", "went", "to", "saw", "and", "in", "near", "old", "with", "from", "big", ",", "."]
TYPES = ("PER", "ORG", "LOC")
AWKWARD = ["</s>", "[SEP]", "<PER>", "<pad>", "[PAD]", "a<s>b", "<mask>", "<extra_id_0>", "\ue001", "\0"]
AWKWARD += ["\u200b", "\xad", "", "東京都に住む", "ภาษาไทยไม่มีช่องว่าง", "x" * 300]
LETTERS = string.ascii_letters + string.digits + string.punctuation


def make_sentences(count, seed, types=TYPES):
    """A type's words start with its own letter, so that even a tiny model can learn them."""
    rng = random.Random(seed)
    sentences = []
    for _ in range(count):
        pairs = []
        for _ in range(rng.choice([1, 1, 2])):
            pairs += [(rng.choice(FILLER), "O") for _ in range(rng.randint(1, 4))]
            kind = rng.choice(types)
            for prefix in "BI"[: rng.randint(1, 2)]:
                letter = string.ascii_uppercase[types.index(kind) % 26]
                pairs.append((letter + "".join(rng.choices("aeioukmn", k=rng.randint(1, 3))), f"{prefix}-{kind}"))
        pairs += [(rng.choice(FILLER), "O") for _ in range(rng.randint(0, 3))]
        sentences.append(Sentence(*zip(*pairs, strict=True)))
    return sentences


def write_conll(path, sentences):
    path.parent.mkdir(parents=True, exist_ok=True)
    blocks = ("".join(f"{word}\t{tag}\n" for word, tag in zip(*sentence, strict=True)) for sentence in sentences)
    path.write_text("\n".join(blocks), encoding="utf-8")
    return path


def save_tiny_model(kind, folder):
    import torch
    import transformers

    torch.manual_seed(0)
    if kind in ("t5", "mt5", "umt5"):
        return save_tiny_t5(kind, folder)
    if kind == "canine":
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
        config = transformers.CanineConfig(
            num_hash_buckets=256, max_position_embeddings=256, initializer_range=0.1, **sizes
        )
        transformers.CanineModel(config).save_pretrained(folder)
        transformers.CanineTokenizer().save_pretrained(folder)
        return folder
    if kind == "xlm-roberta":
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *LETTERS, *(f"▁{word}" for word in FILLER), "<mask>"]
        tokenizer = transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    elif kind in ("modernbert", "llama", "gemma", "roberta"):
        tokenizer = train_bpe(kind)
    else:
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS, *FILLER, *(f"##{one}" for one in LETTERS)]
        vocabulary = {piece: at for at, piece in enumerate(dict.fromkeys(pieces))}
        tokenizer = transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 66}
    sizes |= {"hidden_dim" if kind == "distilbert" else "intermediate_size": 64}
    sizes |= {"num_key_value_heads": 2, "head_dim": 16} if kind == "gemma" else {}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, initializer_range=0.1, **sizes
    )
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def train_bpe(kind):
    """Built like the family's own tokenizer, in which a word's first token holds the space before it."""
    import transformers
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

    backend = Tokenizer(models.BPE())
    if kind == "gemma":
        backend.normalizer = normalizers.Replace(" ", "▁")
        backend.pre_tokenizer = pre_tokenizers.Split("▁", "merged_with_next")
    elif kind == "llama":
        words = pre_tokenizers.Split(Regex(r" ?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s+"), "isolated")
        backend.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
    else:
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    specials = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    alphabet = list(LETTERS) if kind == "gemma" else pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + 60, special_tokens=[*specials.values()], initial_alphabet=alphabet
    )
    backend.train_from_iterator((" ".join(sentence.words) for sentence in make_sentences(200, 0)), trainer)
    backend.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
    if kind == "roberta":
        trained = json.loads(backend.to_str())["model"]
        return transformers.RobertaTokenizer(trained["vocab"], list(map(tuple, trained["merges"])), mask_token="<unk>")
    return transformers.TokenizersBackend(tokenizer_object=backend, **specials)


def save_tiny_t5(kind, folder, dropout=0.0):
    """Laid out like google/mt5-base: a bare SentencePiece model, a .bin file, and more rows than pieces."""
    import sentencepiece
    import torch
    import transformers

    folder.mkdir(parents=True)
    lines = [" ".join(sentence.words) for sentence in make_sentences(200, 0)] + [" ".join(LETTERS)]
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_prefix=folder / "spiece",
        vocab_size=130,
        character_coverage=1,
        minloglevel=2,
        **ids,
    )
    (folder / "tokenizer_config.json").write_text('{"extra_ids": 0, "model_max_length": 64}')
    if kind == "umt5":  # which transformers reads only from a tokenizer.json
        transformers.T5Tokenizer.from_pretrained(folder).save_pretrained(folder)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=140, dropout_rate=dropout, decoder_start_token_id=0, **sizes
    )
    weights = transformers.AutoModelForSeq2SeqLM.from_config(config).state_dict()
    described = config.to_dict()
    if kind == "mt5":
        weights["lm_head.weight"] = torch.randn(140, 32) * 0.2
        described["tie_word_embeddings"] = False
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "config.json").write_text(json.dumps(described))
    return folder


def without_dropout(parent, kind="bert"):
    model = save_tiny_model(kind, parent / "no-dropout")
    described = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(described | {key: 0.0 for key in described if "dropout_prob" in key}))
    return model


def load_tiny(folder, dtype="float32"):
    """The model, and a function from words to what it reads."""
    import torch

    from hpc_ner.data.staging import Staged
    from hpc_ner.data.tokenizing import Speller
    from hpc_ner.models.registry import load_encoder

    speller = Speller(folder, "tiny")
    encoder = load_encoder(folder, speller.describe(Staged("id", "tiny", None)))

    def spell(words):
        return speller.spell_sentences([words])[0]

    return encoder.place(torch.device("cpu"), getattr(torch, dtype), learning=False), spell


def command(*arguments):
    return [sys.executable, "-m", "hpc_ner", *map(str, arguments)]


def cli(*arguments, status=0, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def wait_for(condition, seconds=300, pause=0.02):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(pause)
    return found


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def activated():
    return os.environ | {"SBATCH_MEM_PER_NODE": "1G", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


class Study:
    """A config file over a generated two-language corpus."""

    def __init__(self, folder, model):
        self.folder, self.config, self.output = folder, folder / "study.yaml", folder / "run"
        for language in ("en", "de"):
            for split in ("train", "val", "test"):
                write_conll(folder / language / f"{split}.conll", make_sentences(120, language + split))
        values = {
            "output": "run",
            "datasets": {"toy": {"files": {split: f"{{lang}}/{split}.conll" for split in ("train", "val", "test")}}},
            "models": {"tiny": str(model)},
            "grid": {"models": ["tiny"], "languages": ["en"], "shots": [1, 3], "methods": ["paper", "ridge"]},
            "episodes": {"test": 4, "val": 3, "query": 6},
            "train": {"max_episodes": 8, "validate_every": 4, "encoder_lr": 3e-3, "head_lr": 1e-2},
            "precision": "fp32",
            "device": "cpu",
        }
        self.config.write_text(json.dumps(values))

    def load(self, *overrides):
        return load_config([str(self.config), *overrides])

    def prepare(self, *overrides):
        with prepared(self.load(*overrides)) as (run, plan):
            return run, plan

    def complete(self, *overrides, apart=False):
        """Like `grid`, but in this process, which has torch loaded already."""
        run, plan = self.prepare(*overrides)
        for task in plan.tasks:
            run_task(run, plan.config, task, work_in_processes if apart else work_here)
        merge([run], csv_only=True)
        return run, plan

    def status(self):
        return json.loads(cli("status", self.output, "--json").stdout)["tasks"]


def outcome(root):
    """All scores and predictions of a run, as text."""
    export_predictions(Run.open(root), root / "predictions.jsonl")
    return [(root / name).read_text() for name in ("report/summary.csv", "report/episodes.csv", "predictions.jsonl")]
