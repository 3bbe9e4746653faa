"""Each mistake is refused with its line and its remedy."""

import pytest

import sparkseq as ss

START = "nodes:\n  a:\n    - read_text: {path: a.txt}\n"
TWO = "nodes:\n  en: {read_text: {path: a}}\n  de: {read_text: {path: b}}\n"


def test_the_place_names_file_line_node_step_and_op(refusal):
    assert (
        refusal(START + "    - dedup: {}\n    - filter_length: {mx: 3}")
        == "job.yaml:5 (a, step 3, filter_length): unknown option 'mx'. Did you mean 'max'?"
    )


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "no 'nodes'"),
        ("- read_text: {}", 1, "must be a mapping"),
        ("\nnode: {}", 1, "Did you mean 'nodes'?"),
        ("nodes: [a]", 1, "'nodes' must be a mapping"),
        ("nodes:\n  a: []", 2, "has no steps"),
        ("nodes:\n  a: {dedup: {}}", 2, "first step is a source"),
        ("nodes:\n  a: {read_text: a.txt}", 2, "Write read_text: {path: ...}"),
        ("nodes:\n  a: {read_text: {}}", 2, "missing option 'path'"),
        (START + "    - dedupe: {}", 4, "unknown op 'dedupe'. Did you mean 'dedup'?"),
        (START + "    - read_text: {path: b}", 4, "only be the first step"),
        (START + "    - [dedup]", 4, "but this is a list"),
        (START + "    - filter_length:\n        min: 1\n        max: many", 6, "but is 'many'"),
        (START + "    - filter_length:\n        min: 1\n        mx: 3", 6, "Did you mean 'max'?"),
        (START + "    - filter_length:\n      max: 3", 5, "Indent the options of filter_length"),
        (START + "    - dedup: {}\n      normalize: {}", 5, "Start normalize with '- '"),
        (START + "    - filter_length: {max: 16,000}", 4, "a comma ends a value"),
        (START + "    - filter_length: {unit: word}", 4, "Did you mean 'words'?"),
        (START + "    - normalize: {columns: [txt]}", 4, "no column 'txt'. Did you mean 'text'?"),
        (START + "    - filter_length:\n        max: 3\n        max: 4", 6, "repeated (first on line 5)"),
        (START + "  a: {read_text: {path: b}}", 4, "'a' is repeated (first on line 2)"),
        (START + "  b:\n    - use: {node: a}\n    - use: {node: a}", 6, "only be the first step"),
        (START + "  b: {use: {node: a.text}}", 4, "takes a whole node"),
        (START + "  b: {use: {node: b}}", 4, "cycle: b needs b"),
        (
            "nodes:\n  a: {use: {node: b}}\n  b: {use: {node: c}}\n  c: {use: {node: a}}",
            2,
            "a needs b needs c",
        ),
        (TWO + "  p:\n    merge:\n      encoder: [en]\n      decoder: [dee]", 7, "Did you mean 'de'?"),
        (TWO + "  p: {merge: {encoder: [en.txt], decoder: [de]}}", 4, "no column 'txt'"),
        (TWO, 2, "'en' is unused"),
        (TWO + "output: {node: en, path: out}", 3, "'de' is unused"),
        (START + "output:\n  path: out\n  node: b", 6, "'b', not a node"),
        (START + "output:\n  path: out\n  nod: a", 6, "Did you mean 'node'?"),
        (START + "output:\n  path: out\n  seed: 1.5", 6, "must be a whole number"),
        (START + "output: {seed: 1}", 4, "either 'path' or 'table'"),
        (START + "output: out", 4, "'output' must be a mapping"),
        (START + "    - then: {a: 1}", 4, "must name your class"),
        (START + "    - then: {op: 'no_such_module:A'}", 4, "no_such_module"),
        (
            START + "    - then:\n        op: tests.config.own_ops:Tag\n        lng: x",
            6,
            "Did you mean 'lang'?",
        ),
        ("nodes:\n  a: {read_text: {path: ${data}/a}}", 2, "Put quotes around a value that holds braces"),
        ("nodes:\n  a:\n    read_text:\n      path: *.txt", 4, "starts with a star"),
        ('nodes:\n  a: {read_text: {path: "C:\\Users"}}', 2, "'single quotes'"),
        ("nodes:\n\ta: 1", 2, "not tabs"),
        ("nodes:\n  a: {read_text: {path: a}\n\noutput: {}", 4, "starts on line 2"),
        ("nodes:\n  a: *b", 2, "needs a finished &b"),
        ("nodes: &n\n  a: *n", 2, "needs a finished &n"),
        ("nodes:\n  a: !!python/name:os.getcwd ''", 2, "no YAML tags"),
        ("nodes:\n  [a]: 1", 2, "a key must be text"),
        (START + "---\nnodes: {}", 4, "a second document"),
        ("nodes:\n  a: \x1b[31m", 2, "U+001B"),
        (b"nodes:\n  caf\xe9: 1", 2, "not UTF-8"),
        ('{"nodes": {\n"a": {"read_text": {"path": "a"}},\n"a": {}}}', 3, "repeated"),
    ],
)
def test_a_mistake(refusal, text, line, words):
    message = refusal(text)
    assert message.startswith((f"job.yaml:{line}: ", f"job.yaml:{line} ("))
    assert words in message


def test_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(ss.ConfigError, match=r"cannot read the config .*absent.yaml: No such file"):
        ss.from_yaml(tmp_path / "absent.yaml")
    with pytest.raises(ss.ConfigError, match="path of its file"):
        ss.from_yaml(START)


def test_an_escape_beyond_unicode(refusal):
    assert refusal(r'nodes: "\UFFFFFFFF"').startswith("job.yaml: an escape names no character")


def test_only_a_run_needs_an_output(load):
    assert load(START) == ss.read_text("a.txt")
    with pytest.raises(ss.ConfigError, match="does not say where to write"):
        ss.run("job.yaml")
