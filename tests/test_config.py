import pytest

from hpc_ner.config_loading import load_config
from hpc_ner.errors import InputError
from tests.builders import cli


@pytest.mark.parametrize(
    ("override", "told"),
    [
        ("grid.shot=[1]", ["grid.shot", "'shots'"]),
        ("clustr.backend=slurm", ["clustr", "'cluster'"]),
        ("partition=a100", ["'cluster.partition'"]),
        ("datasets.toy.file.test=x", ["datasets.toy.file", "'files'"]),
        ("protocols.p.train.max_episode=3", ["protocols.p.train.max_episode", "'max_episodes'"]),
        ("grid.methods=[rige]", ["grid.methods", "'ridge'"]),
        ("grid.protocols=[sen]", ["grid.protocols", "'seen'"]),
        ("precision=fp16", ["precision", "bf16"]),
        ("grid.shots=[0]", ["grid.shots", "from 1"]),
        ("grid.shots=[1.5]", ["grid.shots", "whole number"]),
        ("grid.shots=[[1]]", ["grid.shots"]),
        ("grid.shots=[]", ["grid.shots", "empty"]),
        ("grid.shots=[1,1]", ["grid.shots", "twice"]),
        ("grid.shots=[1", ["grid.shots=[1"]),
        ("grid.shots.a=1", ["grid.shots"]),
        ("grid.models=[]", ["grid.models"]),
        ("cluster.timeout_min=4:00:00", ["cluster.timeout_min", "whole number"]),
        ("augment.enabled=maybe", ["augment.enabled", "true or false"]),
        ("datasets.toy.languages=[EN]", ["datasets.toy.languages", "left out"]),
        ("train.deepspeed.zero_optimization.stge=1", ["zero_optimization.stge", "'stage'"]),
        ("episodes.ways=some", ["episodes.ways", "'all'"]),
        ("episodes.test=99999999999", ["episodes.test"]),
        ("train.encoder_lr=nan", ["train.encoder_lr"]),
        ("episodes=5", ["episodes", "section"]),
        ("output=${nowhere}", ["output", "nowhere"]),
        ("protocols.none.kind=seen", ["protocols.none.kind"]),
        ("grid.protocols=[transfer]", ["protocols.transfer.source", "toy"]),
        ("datasets.toy.types=coarse", ["datasets.toy.types", "multiconer2"]),
        ("train.deepspeed.zero_optimisation.stage=1", ["train.deepspeed.zero_optimisation", "'zero_optimization'"]),
        ("train.deepspeed.fp16.enabled=true", ["train.deepspeed.fp16"]),
        ("train.deepspeed.zero_optimization.stage=3", ["stage", "0, 1 or 2"]),
        ("datasets.other.preset=wikinural", ["datasets.other.preset", "'wikineural'"]),
        ("datasets.other.languages=[en]", ["datasets.other", "files.test"]),
    ],
)
def test_bad_value_names_key_and_way_out(study, override, told):
    with pytest.raises(InputError) as caught:
        study.load(override)
    assert all(part in str(caught.value) for part in told), caught.value


def test_bad_config_exits_2_with_one_line_and_writes_nothing(study):
    done = cli("grid", study.config, "cluster.backend=slurm", "episodes.tset=3", status=2)
    assert done.stderr.count("\n") == 1
    assert "episodes.tset" in done.stderr
    assert not study.output.exists()


@pytest.mark.parametrize("text", [b"a: [", b"- 1", b"grid: {}\ngrid: {}", b"\xff\xfe", b"just words"])
def test_unreadable_file_is_an_input_error(tmp_path, text):
    (tmp_path / "bad.yaml").write_bytes(text)
    with pytest.raises(InputError):
        load_config([str(tmp_path / "bad.yaml")])


def test_file_saved_on_windows_reads_the_same(study):
    clean = study.load()
    study.config.write_bytes(b"\xef\xbb\xbf" + study.config.read_bytes() + b"\r\n")
    assert study.load() == clean


def test_lists_may_be_typed_without_brackets(study):
    grid = study.load("grid.languages=en,de,", "grid.shots=5", "grid.seeds=1, 2").grid
    assert (grid.languages, grid.shots, grid.seeds) == (["en", "de"], [5], [1, 2])


def test_the_schema_decides_each_type_and_not_yaml(study):
    config = study.load("grid.languages=[no]", "cluster.account=0123", "output=2026.10", "episodes.test=1e3")
    assert (config.grid.languages, config.cluster.account, config.episodes.test) == (["no"], "0123", 1000)
    assert config.output.endswith("2026.10")


def test_a_source_is_trained_on_only_in_its_own_languages(study):
    source = ["datasets.conll.files.train=x", "datasets.conll.languages=[fr,it]", "protocols.transfer.source=conll"]
    with pytest.raises(InputError, match=r"train\.languages"):
        study.load(*source, "grid.protocols=[transfer]")


def test_deepspeed_settings_merge_in_depth(study):
    config = study.load("train.deepspeed.zero_optimization.stage=2", "protocols.p.train.deepspeed.dump_state=true")
    assert config.protocols["p"].train.deepspeed == {"zero_optimization": {"stage": 2}, "dump_state": True}


def test_paths_follow_the_layer_that_set_them(study, tmp_path, monkeypatch):
    (tmp_path / "site" / "encoder").mkdir(parents=True)
    (tmp_path / "site" / "site.yaml").write_text("output: out\ngrid: {models: [encoder, mbert]}")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    config = study.load("../site/site.yaml", "datasets.toy.files.val=v.conll")
    assert config.output == str(tmp_path / "site" / "out")
    assert config.models == {
        "encoder": str(tmp_path / "site" / "encoder"),
        "mbert": "google-bert/bert-base-multilingual-cased",
    }
    assert config.datasets["toy"].files.test == str(tmp_path / "{lang}" / "test.conll")
    assert config.datasets["toy"].files.val == str(tmp_path / "here" / "v.conll")


def test_no_config_means_the_demo_under_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config([]).output == str(tmp_path / "results" / "demo")


def test_protocol_overrides_only_its_own_training_keys(study):
    train = study.load("protocols.short.train.patience=1", "train.warmup=0.5").protocols["short"].train
    assert (train.patience, train.warmup, train.max_episodes) == (1, 0.5, 8)


def test_one_file_cannot_stand_for_two_languages(study):
    with pytest.raises(InputError, match=r"files\.test is one file"):
        study.load("grid.languages=[en,de]", "datasets.toy.files.test=test.conll")


def test_setup_lines_reach_the_shell_as_typed(study):
    (study.folder / "site.yaml").write_text("cluster:\n  setup: |\n    module load a,b\n    X=\\${HOME:-x} Y=$HOME\n")
    _, plan = study.prepare(str(study.folder / "site.yaml"))
    assert plan.config.cluster.setup == ["module load a,b\nX=${HOME:-x} Y=$HOME\n"]
    assert load_config([str(study.output / "resolved.yaml")]) == plan.config


def test_an_override_may_be_longer_than_a_file_name(study):
    assert len(study.load(f"grid.seeds={list(range(200))}").grid.seeds) == 200
