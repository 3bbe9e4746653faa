"""Columns that belong together stay in step on Spark."""

import json

import pytest

import sparkseq as ss
from tests.conftest import ROOT
from tests.ops.running import ledger, lists, table
from tests.support.pipelines import made_up_pairs, paired, source, write_lines
from tests.vocab.models import llama_like, model_folder

IDS = [list(range(10 * n, 10 * n + size)) for n, size in enumerate([7, 2, 5, 0, 9], 1)]


def labelled(spark):
    rows = [(ids, [-token for token in ids], [token / 2 for token in ids], ["a", "b"]) for ids in IDS]
    schema = "input_ids array<int>, labels array<bigint>, w array<double>, topics array<string>"
    return table(spark, schema, rows)


def test_the_users_lists_are_cut_and_padded_with_the_ids(spark):
    plan = labelled(spark).window(size=6, columns="input_ids").truncate(length=4, side="left")
    rows = list(plan.pad(length=5, side="left").iterator(spark=spark))
    expected = [ids[start : start + 6][-4:] for ids in IDS for start in range(0, max(len(ids), 1), 6)]
    assert len(rows) == len(expected)
    for row, ids in zip(rows, expected, strict=True):
        room = 5 - len(ids)
        assert row["input_ids"] == [0] * room + ids
        assert row["labels"] == [-100] * room + [-token for token in ids]
        assert row["w"] == [0] * room + [token / 2 for token in ids]
        assert row["topics"] == ["a", "b"]


def test_the_users_labels_are_chunked_by_pack_and_reach_the_model(spark, tmp_path):
    dataset = labelled(spark).pack(length=4, columns="input_ids").write(tmp_path, spark=spark)
    assert dataset.manifest["format_version"] == 1
    (batch,) = dataset.batches("train", batch_size=99, layout="hf")
    inside = (batch["input_ids"] > 0) & (batch["position_ids"] > 0)
    assert inside.sum() == sum(map(len, IDS)) - 8
    assert (batch["labels"][inside] == -batch["input_ids"][inside]).all()
    assert (batch["labels"][~inside] == -100).all()


def test_a_list_that_may_or_may_not_follow_is_never_guessed(spark, tmp_path):
    rows = [([1, 2, 3], [1, 1, 1]), ([4, 5, 6], [1, 1, 1]), ([7, 8, 9], None)]
    with pytest.raises(ss.DataError, match="'mask' is as long as 'a' in 2 of 3 rows"):
        list(
            table(spark, "a array<int>, mask array<int>", rows)
            .truncate(length={"a": 2})
            .iterator(spark=spark)
        )
    plan = table(spark, "a array<int>, colour array<int>", rows[:2]).truncate(length={"a": 2})
    dataset = plan.write(tmp_path, spark=spark)
    assert [row["colour"] for row in dataset.rows("train")] == [[1, 1, 1]] * 2
    assert any("'colour' is as long as 'a' in 2 of 2 rows" in text for text in dataset.manifest["warnings"])


def test_computed_ids_keep_their_vocabulary_and_a_total_bounds_causal_rows(spark, tmp_path):
    pairs = paired(tmp_path, *made_up_pairs(150)).train_vocab(vocab_size=400, byte_fallback=False).tokenize()
    dataset = (
        pairs.compute(column="encoder_ids", expression="slice(encoder_ids, 2, 1000)")
        .compute(column="labels", expression="transform(encoder_ids, x -> -x)")
        .truncate(length={"encoder": 12, "labels": 12})
        .filter_length(unit="tokens", max_total=60, columns=["encoder", "decoder"])
        .pack(total=64, columns=["encoder_ids", "decoder_ids"])
        .write(tmp_path / "out", spark=spark)
    )
    eos, sizes = dataset.vocab().eos_id, []
    for row in dataset.rows("train"):
        assert [-label for labels in row["labels"] for label in labels] == row["encoder_ids"]
        assert {labels[-1] for labels in row["labels"]} == {-eos}
        sizes += map(sum, zip(row["encoder_segment_lengths"], row["decoder_segment_lengths"], strict=True))
    assert 50 < max(sizes) <= 60
    assert ledger(dataset, "filter_length")[0]["dropped"] == {"too_long": 150 - len(sizes)}
    assert {
        batch["input_ids"].shape[1] for batch in dataset.batches("train", batch_size=2, layout="causal")
    } == {64}
    assert not any("full" in text for text in dataset.manifest["warnings"])


@pytest.mark.parametrize("after_a_kernel", [False, True])
def test_a_conversation_is_as_long_as_its_contents(spark, after_a_kernel):
    def turns(*contents):
        return [("user", content) for content in contents]

    kind = "array<struct<role:string,content:string>>"
    rows = [
        (turns("a b", None, "c"), turns("d"), turns("e f"), "x"),
        (turns("a b", "c"), turns("d"), turns("e f g"), "x"),
        (turns("a"), turns(""), turns("e"), "x"),
        (turns("abc", "de"), turns("f"), turns("g"), "x"),
        (None, turns("f"), turns("g"), "x"),
    ]
    source = table(spark, f"messages {kind}, chosen {kind}, rejected {kind}, note string", rows)

    def kept(plan, **options):
        plan = plan.normalize(columns="note") if after_a_kernel else plan
        return [row["id"] for row in plan.filter_length(**options).iterator(spark=spark)]

    assert kept(source, unit="words", max=5) == [0, 3]
    assert kept(source.select(columns=["id", "messages", "note"]), min=2, max=4) == [0, 1]


@pytest.mark.parametrize(
    "build",
    [
        lambda plan: plan.pad(length=2_000_000_000),
        lambda plan: plan.window(size=500_000_000),
        lambda plan: plan.sequence_enumerate(win_size=500_000_000),
    ],
)
def test_a_size_that_no_memory_holds_is_refused_at_once(build):
    with pytest.raises(ss.ConfigError, match=r"must be at most (16,777,216|1,048,576), but is"):
        build(ss.read_parquet("a.parquet"))


def test_a_dataframe_step_after_pack_keeps_the_shuffle_before_it(spark, tmp_path):
    source = table(spark, "a array<int>", [([n] * (1 + n % 7),) for n in range(300)])
    packed = source.pack(length=16, columns="a", strategy="concat")
    plans = {"alone": packed, "followed": packed.compute(column="n", expression="size(a)")}
    datasets = [
        plan.write(tmp_path / name, seed=3, shard_bytes=9000, spark=spark) for name, plan in plans.items()
    ]
    alone, followed = (sorted(row["a"] for row in dataset.rows("train")) for dataset in datasets)
    assert alone == followed
    assert sum(ids == sorted(ids) for ids in followed) < len(followed) / 2
    # The chunks of one example now lie in several shards.
    assert datasets[1].export("megatron", tmp_path / "documents")["records"] == 300


def test_a_mask_that_few_rows_have_is_not_left_behind(spark):
    rows = [([1, 2, 3], [1, 1, 0]), *[([4, 5, 6, 7], None)] * 3]
    plan = table(spark, "a array<int>, mask array<int>", rows).truncate(length={"a": 2})
    with pytest.raises(ss.DataError, match="'mask' is as long as 'a' in 1 of 4 rows"):
        list(plan.iterator(spark=spark))


def test_labels_that_lack_an_item_for_the_eos_are_named(spark, tmp_path):
    rows = [([1, 2, 3], [1, 2]), ([4, 5, 6, 7], [4, 5, 6])]
    plan = table(spark, "a array<int>, labels array<int>", rows).truncate(length={"a": 2})
    (warning,) = plan.write(tmp_path, spark=spark).manifest["warnings"]
    assert "'labels' is always 1 shorter than 'a'" in warning


def test_nested_items_follow_the_ids(spark):
    rows = [(ids, [[n, n + 1] for n in ids], [(str(n),) for n in ids]) for ids in ([1, 2, 3, 4], [5])]
    schema = "a array<int>, offset_mapping array<array<int>>, tags array<struct<tag: string>>"
    cut = table(spark, schema, rows).truncate(length={"a": 2})
    long, short = cut.pad(length=2).iterator(spark=spark)
    assert (long["offset_mapping"], long["tags"]) == ([[1, 2], [2, 3]], [{"tag": "1"}, {"tag": "2"}])
    assert (short["offset_mapping"], short["tags"]) == ([[5, 6], None], [{"tag": "5"}, None])
    (packed,) = cut.pack(length=3).iterator(spark=spark)
    assert [pair for item in packed["offset_mapping"] for pair in item] == [[n, n + 1] for n in packed["a"]]


def test_a_named_mask_that_parts_from_its_ids_gets_a_warning(spark, caplog):
    rows = table(spark, "input_ids array<int>, loss_mask array<int>", [([5, 6, 7], [0, 1, 1])])
    both = ["input_ids", "loss_mask"]
    for plan, mask, is_parted in [
        (rows.truncate(length=2, columns=both), [0, 1], False),
        (rows.truncate(length={"input_ids": 2, "loss_mask": 1}), [0], True),
        (rows.truncate(total=3, columns=both), [0], True),
        (rows.pad(length=4, columns=both, side={"loss_mask": "left"}), [0, 0, 1, 1], True),
    ]:
        caplog.clear()
        assert [row["loss_mask"] for row in plan.iterator(spark=spark)] == [mask]
        assert ("'loss_mask' gets a length or a side" in caplog.text) == is_parted


def test_the_same_ids_under_other_labels_are_no_copy(spark):
    def rows(*labels):
        found = table(spark, "input_ids array<int>, labels array<int>", [([5, 6], each) for each in labels])
        return found.truncate(length=9, columns="input_ids")

    ours = rows([-100, 6], [5, 6], [-100, 6])
    assert [row["labels"] for row in ours.dedup().iterator(spark=spark)] == [[-100, 6], [5, 6]]
    new = ours.dedup(against=[rows([5, 6]).pad(length=4)])
    assert [row["labels"] for row in new.iterator(spark=spark)] == [[-100, 6]]


@pytest.mark.parametrize(
    ("options", "encoder", "decoder"),
    [
        ({"length": 2, "side": {"encoder": "left", "decoder": "right"}}, slice(-2, None), slice(2)),
        ({"length": {"encoder": 2}}, slice(2), slice(None)),
        ({"length": {"decoder": 2}}, slice(None), slice(2)),
    ],
)
def test_where_both_sides_are_as_long_the_name_of_a_list_tells_its_side(spark, options, encoder, decoder):
    names = ("encoder_ids", "attention_mask", "encoder_labels", "decoder_ids", "labels", "loss_mask")
    pairs = table(spark, ", ".join(f"{name} array<int>" for name in names), [(ids,) * 6 for ids in IDS])
    rows = list(pairs.truncate(**options).iterator(spark=spark))
    assert [[row[name] for name in names] for row in rows] == [
        [ids[encoder]] * 3 + [ids[decoder]] * 3 for ids in IDS
    ]


def test_labels_inside_a_struct_and_a_copy_of_ids_get_a_warning(spark, tmp_path, caplog):
    schema = "input_ids array<int>, ann struct<ner_tags: array<int>, topics: array<string>>"
    list(
        table(spark, schema, [([1, 2, 3], ([4, 5, 6], ["a"]))])
        .truncate(length=2, columns="input_ids")
        .iterator(spark=spark)
    )
    assert "ann.ner_tags is inside a struct" in caplog.text and "topics" not in caplog.text
    ids = paired(tmp_path, *made_up_pairs(3)).tokenize(vocab=str(ROOT / "tests/stored/format_1"))
    for name, codes in (("input_ids", ["eos_cut", "tokens_cut"]), ("labels", ["tokens_cut"])):
        cut = ids.compute(name, "decoder_ids").truncate(
            length=3, columns=["decoder_ids", name][name != "labels" :]
        )
        assert cut.write(tmp_path / name).manifest["warning_codes"] == codes


def test_a_mask_that_span_corrupt_leaves_behind_gets_a_warning(spark, tmp_path, caplog):
    texts = source(tmp_path / "a", made_up_pairs(3)[0])
    ids = texts.tokenize(vocab=str(ROOT / "tests/stored/format_1"), extra_ids=100)
    list(ids.compute("loss_mask", "transform(text_ids, id -> 1)").span_corrupt().iterator())
    assert "column 'loss_mask' was left as it is" in caplog.text


@pytest.mark.parametrize("name", ["start_positions", "start_idx", "assistant_start", "mask_index"])
def test_positions_that_point_into_the_ids_get_a_warning(spark, caplog, name):
    rows = table(spark, f"input_ids array<int>, {name} int, answer_start int", [([1, 2, 3], 2, 9)])
    list(rows.truncate(length=2, side="left", columns="input_ids").iterator(spark=spark))
    assert f"{name!r} was left as it is" in caplog.text and "answer_start" not in caplog.text


@pytest.mark.parametrize("shaped", [lambda p: p.pad(length=4, side="left"), lambda p: p.pack(length=5)])
def test_a_mask_of_booleans_says_where_the_loss_lies_after_pad_and_pack(spark, tmp_path, shaped):
    rows = [([5, 6, 7], [False, False, True]), ([8, 9], [False, True])]
    plan = table(spark, "input_ids array<int>, loss_mask array<boolean>", rows)
    dataset = shaped(plan.truncate(length=3, columns="input_ids")).write(tmp_path / "out", shuffle=False)
    (batch,) = dataset.batches("train", batch_size=2, layout="hf", shuffle=False)
    assert sorted(batch["labels"][batch["labels"] != -100]) == [7, 9]


@pytest.mark.parametrize(
    "shaped",
    [
        lambda ids: ids.span_corrupt(),
        lambda ids: ids.span_corrupt(columns="text_ids"),
        lambda ids: ids.pack(length=30, strategy="concat").span_corrupt().pad(length=40),
        lambda ids: ids.window(size=9).truncate(length=8).filter_length(unit="tokens").sequence_enumerate(2),
        lambda ids: ids.detokenize(),
    ],
)
def test_a_source_whose_columns_show_with_the_data_takes_every_later_step(spark, tmp_path, shaped):
    path = write_lines(tmp_path / "a", (json.dumps({"text": text}) for text in made_up_pairs(3)[0]))
    vocab = {"vocab": str(ROOT / "tests/stored/format_1"), "extra_ids": 100}
    found, named = (
        list(shaped(ss.read_jsonl(path, columns=columns).tokenize(**vocab)).iterator())
        for columns in (None, ["text"])
    )
    assert found == named != []


def test_a_list_follows_the_ids_whose_name_starts_as_its_own(spark, caplog):
    ids = {"chosen_input_ids": [1, 2, 3], "rejected_input_ids": [4, 5, 6]}
    rows = lists(spark, **ids, chosen_labels=[1, 2, 3], rejected_labels=[4, 5, 6])
    sides = dict(zip(ids, ["left", "right"], strict=True))
    (row,) = rows.truncate(length=2, side=sides, columns=list(ids)).iterator(spark=spark)
    assert (row["chosen_labels"], row["rejected_labels"]) == ([2, 3], [4, 5]) and not caplog.text
    (row,) = rows.truncate(length=2, columns="rejected_input_ids").iterator(spark=spark)
    assert (row["chosen_labels"], row["rejected_labels"]) == ([1, 2, 3], [4, 5])
    (row,) = rows.pad(length=dict(zip(ids, [4, 5], strict=True))).iterator(spark=spark)
    assert (row["chosen_labels"], row["rejected_labels"]) == ([1, 2, 3, -100], [4, 5, 6, -100, -100])


def test_the_decoders_mask_follows_its_labels(spark):
    rows = lists(
        spark, input_ids=[1, 2, 3], labels=[4, 5, 6], attention_mask=[1] * 3, decoder_attention_mask=[1] * 3
    )
    (row,) = rows.truncate(length={"input_ids": 2, "labels": 1}).iterator(spark=spark)
    assert (row["attention_mask"], row["decoder_attention_mask"]) == ([1, 1], [1])


def test_a_list_that_may_follow_either_of_two_gets_a_warning(spark, caplog):
    rows = lists(spark, a_ids=[1, 2, 3], b_ids=[4, 5, 6], weights=[7, 8, 9])
    list(rows.truncate(length={"a_ids": 2, "b_ids": 2}).iterator(spark=spark))
    assert not caplog.text
    list(rows.truncate(length={"a_ids": 2, "b_ids": 1}).iterator(spark=spark))
    assert "'weights' is as long as both 'a_ids' and 'b_ids'" in caplog.text


def test_labels_follow_ids_that_follow_others(spark):
    rows = [(ids, ids, ids) for ids in IDS[:3]]
    plan = table(spark, "source_ids array<int>, input_ids array<int>, labels array<int>", rows)
    for row in plan.truncate(length=3, columns="source_ids").iterator(spark=spark):
        assert row["labels"] == row["input_ids"] == row["source_ids"] and len(row["labels"]) <= 3


def test_a_square_mask_gets_a_warning(spark, caplog):
    schema = "input_ids array<int>, attention_mask array<array<int>>"
    rows = table(spark, schema, [([1, 2], [[1, 0], [1, 1]])])
    list(rows.truncate(length={"input_ids": 1}).iterator(spark=spark))
    assert "the inner lists of 'attention_mask' were left" in caplog.text


def test_a_list_that_few_rows_have_gets_a_warning(spark, caplog):
    rows = [(ids, ids if n < 2 else None) for n, ids in enumerate(IDS[:3] * 3)]
    plan = table(spark, "input_ids array<int>, advantages array<int>", rows)
    list(plan.truncate(length={"input_ids": 2}).iterator(spark=spark))
    assert "'advantages' is as long as 'input_ids' in 2 of 9 rows" in caplog.text


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_cut_that_leaves_no_text_gets_a_warning(spark, tmp_path, caplog, length):
    folder = model_folder(tmp_path / "m", {"tokenizer.model": llama_like()})
    ids = source(tmp_path / "a", ["a b c d"]).tokenize(vocab=folder, add_bos=True)
    list(ids.truncate(length=length).iterator(spark=spark))
    assert ("all the text of 'text_ids' was cut" in caplog.text) == (length < 3)


def test_a_loss_mask_over_both_sides_gets_a_warning(spark, caplog):
    columns = "encoder_ids array<int>, decoder_ids array<int>, loss_mask array<int>"
    rows = table(spark, columns, [([1, 2], [3, 4, 5], [0, 0, 1, 1, 1]), ([1], [2], [0, 1])])
    list(rows.truncate(total=3, columns=["encoder_ids", "decoder_ids"]).iterator(spark=spark))
    assert "column 'loss_mask' is as long as" in caplog.text
