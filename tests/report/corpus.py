"""A small, awkward corpus. Its sentences are model-written."""

FILES = ("<img src=a onerror=alert(1)>.src", "\"quoted\" & 'more'.tgt")
DATASET = "<b>out"
COLUMN = "<u>a.b" + "_wide" * 20
OPTION = '</code><img src="option.png">'

SCRIPT = "<script>document.title='ran'</script><img src=corpus.png>"
ARABIC = "<2ar> وصل القطار إلى المحطة متأخرا عشر دقائق."
JAPANESE = "列車は十分遅れて駅に着きました。"
CHINESE = "火车晚点十分钟到站。"
HEBREW = "הרכבת הגיעה לתחנה באיחור של עשר דקות."
CONTROLS = "a\x1b[31m b\u202e c"

LONGEST = 120
KEPT = [(SCRIPT, "</p></style><a href=x>y"), (ARABIC, JAPANESE), (CHINESE, "w" * LONGEST)]
TOO_LONG = [(SCRIPT * 3, "x" * 400), (HEBREW * 4, CONTROLS), ("y" * 200, "z"), ("z" * 200, "y")]
PAIRS = [*KEPT, *TOO_LONG, ("", "no source")]
