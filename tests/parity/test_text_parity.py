"""Token ids against Hugging Face's tokenizers, and Parquet files as pyarrow writes them."""

import json
import random
import shutil
import unicodedata

import harness
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
from tiny_gpt2 import END, gpt2_ddp, read_prompts, refusal_under_a_cap, shown_rows, write_model

PIECES = ["'s", "'S", "'ll", "'d", "'", " ", " ", "  ", "\n", "\r\n", "\t", "a", "the", "12", "!", "<|", END]
PIECES += ["\x00", "\x1c", "\x85", "\xa0", "\u180e", "\u2003", "\u200b", "\u3000"]
PIECES += ["e\u0301", "½", "👩‍👩‍👧", "猫"]


def random_texts(count, seed, more_pieces=()):
    generator = random.Random(seed)

    def piece():
        if generator.random() < 0.6:
            return generator.choice([*PIECES, *more_pieces])
        character = chr(generator.randrange(generator.choice([0x80, 0x800, 0x10000, 0x33000, 0x110000])))
        return "?" if unicodedata.category(character) == "Cs" else character

    texts = ("".join(piece() for _ in range(generator.randint(1, 30))) for _ in range(count))
    return [text for text in texts if text.strip() and not text.rstrip().endswith(END)]


def assert_same_ids(folder, tokenizer, texts, tmp_path, data=None):
    if data is None:
        data = tmp_path / "texts.jsonl"
        data.write_text("".join(json.dumps({"prompt": text}) + "\n" for text in texts))
    rows, _ = shown_rows(folder, data, "--val-fraction", 0, "--max-length", 1024)
    for text, row, encoding in zip(texts, rows, tokenizer.encode_batch(texts), strict=True):
        assert row["ids"] == [*encoding.ids, tokenizer.token_to_id(END)], ascii(text)
        assert row["text"] == tokenizer.decode(row["ids"], skip_special_tokens=False)


def learnt_tokenizer(prefix_space=False):
    """Merges learnt without regard to words, so that a wrong border between words shows in the ids."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False, use_regex=False)
    options = {"initial_alphabet": byte_level.alphabet(), "special_tokens": [END], "show_progress": False}
    texts = [text[start : start + 3] for text in random_texts(1000, 1) for start in range(0, len(text), 2)]
    tokenizer.train_from_iterator(texts, tokenizers.trainers.BpeTrainer(vocab_size=3000, **options))
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=prefix_space)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    return tokenizer


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "model", vocab_size=60000, n_positions=1024)


def test_ids_from_vocab_and_merges(folder, tmp_path):
    tokenizer = learnt_tokenizer()
    tokenizer.model.save(str(folder))
    assert_same_ids(folder, tokenizer, random_texts(3000, 2), tmp_path)


@pytest.mark.parametrize("prefix_space", [False, True])
def test_ids_from_tokenizer_json_with_added_tokens(folder, tmp_path, prefix_space):
    tokenizer = learnt_tokenizer(prefix_space)
    options = {"<a>": {}, "<a>+": {}, "[l]": {"lstrip": True}, "(r)": {"rstrip": True}, "日本 語": {}}
    options["word"] = {"single_word": True}
    tokenizer.add_tokens([tokenizers.AddedToken(text, **option) for text, option in options.items()])
    tokenizer.add_tokens([f"<|item {number}|>" for number in range(10000)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    assert_same_ids(folder, tokenizer, random_texts(2000, 3, [*options, "<|item 77|>"]), tmp_path)


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        None,
        {"add_prefix_space": True},
        {"add_prefix_space": False, "tokenizer_class": "GPT2TokenizerFast"},
        {"add_prefix_space": True, "tokenizer_class": "PreTrainedTokenizerFast"},
        {"add_prefix_space": False, "tokenizer_class": "TokenizersBackend"},
        {"split_special_tokens": True},
        {"split_special_tokens": True, "mask_token": "<m>", "tokenizer_class": "PreTrainedTokenizerFast"},
    ],
)
def test_settings_are_read_as_autotokenizer_reads_them(folder, tmp_path, in_file, settings):
    from transformers import AutoTokenizer

    files = (str(folder / "vocab.json"), str(folder / "merges.txt"))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE.from_file(*files))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=in_file)
    tokenizer.add_special_tokens([END, "<s>"])
    tokenizer.add_tokens(["<plain>", "<m>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    if settings is not None:
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    texts = ["the cat", f"a{END}the cat", "a<s>the<plain>cat", "a<m>the"]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, texts)))
    rows, _ = shown_rows(folder, tmp_path / "a.jsonl", "--val-fraction", 0)
    assert [row["ids"][:-1] for row in rows] == AutoTokenizer.from_pretrained(folder)(texts)["input_ids"]


LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)


@pytest.mark.parametrize("kind", ["single digits", "runs of digits", "llama 3"])
def test_ids_under_a_sequence_of_pre_tokenizers(folder, tmp_path, kind):
    tokenizer, steps = learnt_tokenizer(), tokenizers.pre_tokenizers
    if kind == "llama 3":
        first = steps.Split(tokenizers.Regex(LLAMA_3_WORDS), "isolated")
        tokenizer.model.ignore_merges = True
        tokenizer.add_special_tokens(["<s>"])
        start = tokenizers.processors.TemplateProcessing(
            "<s> $A", None, [("<s>", tokenizer.token_to_id("<s>"))]
        )
        tokenizer.post_processor = tokenizers.processors.Sequence([tokenizers.processors.ByteLevel(), start])
    else:
        first = steps.Digits(individual_digits=kind == "single digits")
    last = steps.ByteLevel(add_prefix_space=kind == "runs of digits", use_regex=kind != "llama 3")
    tokenizer.pre_tokenizer = steps.Sequence([first, last])
    description = json.loads(tokenizer.to_str())
    description["model"]["merges"] = description["model"]["merges"][::2]  # so that whole words differ
    (folder / "tokenizer.json").write_text(json.dumps(description))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    saved = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert_same_ids(folder, saved, random_texts(2000, 5), tmp_path)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"normalizer": {"type": "NFC"}}, "the normalizer 'NFC'"),
        ({"pre_tokenizer": {"type": "Metaspace"}}, "the pre-tokenizer 'Metaspace'"),
        ({"pre_tokenizer": {"type": "Split", "behavior": "Removed"}}, "behavior 'Removed'"),
        ({"pre_tokenizer": {"type": "Digits"}}, "without ByteLevel"),
        ({"post_processor": {"type": "RobertaProcessing"}}, "the post_processor 'RobertaProcessing'"),
        ({"decoder": {"type": "WordPiece"}}, "the decoder 'WordPiece'"),
        ({"model": {"byte_fallback": True}}, "byte_fallback"),
        ({"model": {"dropout": 0.1}}, "dropout"),
    ],
)
def test_a_tokenizer_option_that_is_not_supported_is_named(folder, change, name):
    usual = {"model": {"vocab": {}, "merges": []}, "pre_tokenizer": {"type": "ByteLevel"}}
    (folder / "tokenizer.json").write_text(json.dumps(usual | change))
    assert f"{name} is not supported" in gpt2_ddp("--init", folder, "--generate", "a", status=2).stderr


def test_parquet_as_running_text(tmp_path):
    texts = ["one", None, "two\nlines"]
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", row_group_size=2)
    flags = ["--from-scratch", "--pack", "--data", tmp_path / "a.parquet", "--val-fraction", 1, "--show-data"]
    assert json.loads(gpt2_ddp(*flags).stdout)["text"] == f"one{END}two\nlines{END}"


def test_ids_of_a_very_long_word(folder, tmp_path):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    generator = random.Random(5)
    word = "".join(generator.choice("acgt") * generator.choice([1, 1, 1, 2, 40]) for _ in range(30000))
    tokenizer.train_from_iterator([word[:5000]], 600, special_tokens=[END], show_progress=False)
    tokenizer.save_model(str(folder))
    (tmp_path / "a.txt").write_text(word)
    rows, _ = shown_rows(folder, tmp_path / "a.txt", "--val-fraction", 0)
    assert [token for row in rows for token in row["ids"][:-1]] == tokenizer.encode(word).ids


@pytest.mark.slow
@pytest.mark.parametrize("files", [["tokenizer.json"], ["vocab.json", "merges.txt"]])
def test_ids_of_the_real_tokenizer(folder, tmp_path, files):
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    for name in files:
        shutil.copyfile(hf_hub_download("openai-community/gpt2", name), folder / name)
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2").backend_tokenizer
    assert_same_ids(folder, tokenizer, random_texts(20000, 4), tmp_path)
    data = harness.shared_data("prompts.parquet")
    assert_same_ids(folder, tokenizer, pq.read_table(data)["prompt"].to_pylist(), tmp_path, data)
    assert read_prompts(folder, harness.shared_data("PartiPrompts.tsv"))[0] == read_prompts(folder, data)[0]


@pytest.fixture
def arrow():
    if not (harness.BUILD / "lib/ringlet/parquet.so").exists():
        harness.absent("this build lacks Apache Arrow")


needs_arrow = pytest.mark.usefixtures("arrow")
CELLS = [cell for number in range(700) for cell in (f'"{number}",\n猫 🦊', None, "", "again")]


@needs_arrow
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (pa.string(), {}),
        (pa.large_string(), {"compression": "zstd", "row_group_size": 1100, "data_page_size": 256}),
        (pa.binary(), {"compression": "gzip", "use_dictionary": False, "data_page_version": "2.0"}),
        (pa.string(), {"use_dictionary": False, "column_encoding": {"Prompt": "DELTA_BYTE_ARRAY"}}),
        (pa.dictionary(pa.int32(), pa.string()), {"compression": "brotli"}),
    ],
)
def test_parquet_in_any_encoding(folder, tmp_path, kind, options):
    columns = {"tags": [["a", "b"]] * len(CELLS), "Prompt": pa.array(CELLS, kind)}
    pq.write_table(pa.table(columns), tmp_path / "data", **options)
    prompts, report = read_prompts(folder, tmp_path / "data")
    assert prompts == [cell for cell in CELLS if cell]
    assert "dropped 1400 blank" in report


@needs_arrow
def test_parquet_without_nulls_and_with_nested_columns(folder, tmp_path):
    fields = [pa.field("prompt", pa.string(), nullable=False), ("meta", pa.struct([("text", pa.string())]))]
    table = pa.table([["a", "b"], [None, {"text": "c"}]], schema=pa.schema(fields))
    pq.write_table(table, tmp_path / "a.parquet")
    assert read_prompts(folder, tmp_path / "a.parquet")[0] == ["a", "b"]
    assert read_prompts(folder, tmp_path / "a.parquet", "--column", "meta.text")[0] == ["c"]


@needs_arrow
@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"id": [1], "text": ["a"]}, "no column 'prompt'. It has 'id', 'text'"),
        ({"prompt": [1]}, "holds INT64, not text"),
        ({"prompt": [["a"]]}, "holds lists, not text"),
        ({"prompt": [b"a", b"\xff"]}, "row 2: the column 'prompt' is not UTF-8"),
    ],
)
def test_parquet_without_text_is_refused(folder, tmp_path, columns, cause):
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert cause in gpt2_ddp("--init", folder, "--data", tmp_path / "a.parquet", status=2).stderr


@needs_arrow
def test_parquet_shards_of_prompts_and_completions(folder, tmp_path):
    (tmp_path / "set").mkdir()
    for number in range(2):
        table = pa.table({"completion": [f" {number}"], "prompt": ["a"]})
        pq.write_table(table, tmp_path / f"set/train-{number:05}-of-00002.parquet")
    assert read_prompts(folder, tmp_path / "set")[0] == ["a 0", "a 1"]


@needs_arrow
def test_damage_to_parquet_is_noticed(folder, tmp_path):
    path = tmp_path / "a.parquet"
    table = pa.table({"prompt": [f"row {number}" for number in range(1234)]})
    pq.write_table(table, path, compression="none", use_dictionary=False, write_page_checksum=True)
    whole = path.read_bytes()
    # The count stands in the page's header, the footer, the column's entry and the row group's.
    count, fewer = bytes([0xA4, 0x13]), bytes([0xA2, 0x13])
    footer = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    places = [whole.index(count), whole.index(count, footer), whole.rindex(count)]
    damaged = [whole[:place] + fewer + whole[place + 2 :] for place in places]
    for content in [*damaged, whole.replace(b"row 700", b"row 701")]:
        path.write_bytes(content)
        assert "a.parquet" in gpt2_ddp("--init", folder, "--data", path, "--show-data", status=2).stderr


@needs_arrow
def test_a_parquet_dictionary_that_expands_is_refused(folder, tmp_path):
    cells = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000, pa.int32()), ["a " * 500_000])
    pq.write_table(pa.table({"prompt": cells}), tmp_path / "a.parquet", write_statistics=False)
    assert "a.parquet needs" in refusal_under_a_cap("--init", folder, "--data", tmp_path / "a.parquet")
