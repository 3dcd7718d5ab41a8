"""Each model is used as its name says, is described where it differs, or is refused before any job is queued."""

import json
import os
import shutil
import textwrap

import pytest
import torch
import transformers

from hpc_ner.data.tokenizing import Speller
from hpc_ner.errors import InputError
from hpc_ner.models.views import View, value_maps
from hpc_ner.models.windows import cut_windows
from hpc_ner.report.merge import merge
from tests.builders import cli, load_tiny, read_csv


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "roberta", "modernbert", "llama", "gemma", "canine", "mt5"])
def test_a_model_reads_the_tokens_of_the_sentence_written_with_spaces(study, tiny_models, kind):
    run, plan = study.prepare(f"models.tiny={tiny_models(kind)}")
    (task,) = plan.tasks
    speller = Speller(tiny_models(kind), kind)
    with run.open_tokenized(task.evaluations[0].episodes, task.model) as file:
        for number in range(len(file.words)):
            words = file.sentence(number).words
            expected = speller.tokenizer(" ".join(words))["input_ids"]
            for sentence in (file.tokenized(number), *speller.spell_sentences([words])):
                assert len(sentence.word_lengths) == len(words)
                assert cut_windows([sentence], task.model)[0][0].tolist() == expected


def test_a_tokenizer_whose_tokens_span_spaces_is_refused(study, tiny_models):
    model = shutil.copytree(tiny_models("llama"), study.folder / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    tokenizer.add_tokens(["the old"])
    tokenizer.save_pretrained(model)
    transformers.AutoConfig.from_pretrained(model, vocab_size=len(tokenizer)).save_pretrained(model)
    assert "tokens cannot be assigned to words" in cli("prepare", study.config, f"models.tiny={model}", status=2).stderr


@pytest.mark.parametrize(
    ("kind", "is_decoder", "lacks_values"),
    [("bert", False, False), ("modernbert", False, False), ("albert", False, True), ("llama", True, True)],
)
def test_log_and_report_say_which_vectors_were_used(study, tiny_models, capfd, kind, is_decoder, lacks_values):
    run, _ = study.complete(f"models.tiny={tiny_models(kind)}", apart=True)
    log = capfd.readouterr().err
    merge([run])
    for text in (log, *((run.report / name).read_text() for name in ("report.md", "methods.tex"))):
        assert ("is a decoder" in text, "read its plain hidden states" in text) == (is_decoder, lacks_values)


def test_ridge_reads_what_modernberts_attention_takes_as_values(tiny_models):
    encoder, spell = load_tiny(tiny_models("modernbert"))
    layer, fused = encoder.network.layers[1], []
    torch.nn.init.uniform_(layer.attn_norm.weight)
    layer.attn.Wqkv.register_forward_hook(lambda module, inputs, output: fused.append(output))
    view = View((0.5,), "pieces", value_maps(encoder.network, [0.5]))
    vectors = encoder([spell(["Aka", "went", "to", "Coe"])], [view])[view]
    torch.testing.assert_close(vectors, fused[0][0, 1 : 1 + len(vectors)].chunk(3, dim=-1)[2])


def changed_copy(model, folder, **config):
    shutil.copytree(model, folder)
    (folder / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | config))
    return folder


def test_a_bert_that_was_trained_as_a_decoder_keeps_its_mask(tiny_models, tmp_path):
    assert load_tiny(changed_copy(tiny_models("bert"), tmp_path / "model", is_decoder=True))[0].is_causal()


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("xmod", "sets default_language"), ("funnel", "pool the tokens"), ("wav2vec2", "Use a text encoder")],
)
def test_a_model_that_cannot_work_is_refused_with_the_cause(tiny_models, tmp_path, kind, cause):
    model = shutil.copytree(tiny_models("bert"), tmp_path / "model")
    transformers.AutoConfig.for_model(kind).save_pretrained(model)
    with pytest.raises(InputError, match=cause):
        Speller(model, kind)


@pytest.mark.parametrize("kind", ["luke", "xmod", "modernbert", "gemma"])
def test_other_architectures_train_and_test(study, tiny_models, kind):
    model = tiny_models(kind) if kind in ("modernbert", "gemma") else study.folder / kind
    if kind in ("luke", "xmod"):
        shutil.copytree(tiny_models("roberta"), model)
        sizes = json.loads((model / "config.json").read_text()) | {"entity_vocab_size": 4, "default_language": "en_XX"}
        sizes.pop("model_type")
        transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes)).save_pretrained(model)
    if kind == "luke":
        bpe = json.loads((model / "tokenizer.json").read_text())["model"]
        entities = {name: number for number, name in enumerate(["[PAD]", "[UNK]", "[MASK]", "[MASK2]"])}
        merges = list(map(tuple, bpe["merges"]))
        transformers.LukeTokenizer(bpe["vocab"], merges, entity_vocab=entities).save_pretrained(model)
    run, _ = study.complete(f"models.tiny={model}", "grid.protocols=[seen]", "grid.methods=[ridge]", "grid.shots=[3]")
    assert float(read_csv(run.report / "summary.csv")[0]["f1"]) > 0.2


@pytest.mark.parametrize("kind", ["xlm-roberta", "canine", "mt5"])
def test_no_model_would_fetch_kernels_on_a_gpu(tiny_models, kind):
    assert load_tiny(tiny_models(kind))[0].network.use_kernels is False


NETWORK_GUARD = """
    import os, sys

    def refuse(event, arguments):
        if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "socket.sendto"):
            with open(os.environ["ATTEMPTS"], "a") as attempts:
                print(event, arguments, file=attempts)
            raise OSError("this node has no network")

    sys.addaudithook(refuse)
    with open(os.environ["ATTEMPTS"], "a") as attempts:
        print("guarded", file=attempts)
"""


@pytest.mark.parametrize("kind", ["xlm-roberta", "canine", "mt5"])
def test_a_task_never_reaches_for_the_network(study, tiny_models, kind):
    settings = ["grid.protocols=[seen]", "train.max_episodes=2", "episodes.val=1", "episodes.test=1", "grid.shots=[1]"]
    run, _ = study.prepare(f"models.tiny={tiny_models(kind)}", "methods.seq2seq.steps=1", *settings)
    (study.folder / "sitecustomize.py").write_text(textwrap.dedent(NETWORK_GUARD))
    attempts = study.folder / "attempts.txt"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    cli("task", run.root, 0, env=environment | {"PYTHONPATH": str(study.folder), "ATTEMPTS": str(attempts)})
    lines = attempts.read_text().splitlines()
    assert set(lines) == {"guarded"}
    assert len(lines) >= 2  # the supervisor and its rank
