"""How the names of files and fields spell languages."""

import re

CODES = {
    **{"arabic": "ar", "chinese": "zh", "czech": "cs", "dutch": "nl", "english": "en", "french": "fr"},
    **{"german": "de", "hindi": "hi", "italian": "it", "japanese": "ja", "korean": "ko", "persian": "fa"},
    **{"portuguese": "pt", "russian": "ru", "spanish": "es", "turkish": "tr"},
}
SPELLINGS = (
    "af am ar az be bg bn bs ca cs cy da de el en eo es et eu fa fi fr ga gl gu ha he hi hr hu hy id ig is "
    "it ja ka kk km kn ko ku ky lo lt lv mg mk ml mn mr ms mt my nb ne nl nn no pa pl ps pt ro ru si sk sl "
    "so sq sr sv sw ta te tg th tl tr uk ur uz vi xh yo zh zu "
    "afr amh ara arb ben bul cat ces cmn dan deu ell eng est eus fas fin fra guj hau heb hin hrv hun ind isl "
    "ita jpn kat kaz khm kor lav lit msa mya nld nob nor pes pol por ron rus slk slv spa srp swa swe swh tam "
    "tel tha tur ukr urd vie yor zho zul "
) + " ".join(CODES)
# With a region or a script, as in `es_LA`, `zh-CN` and `deu_Latn`.
LANGUAGE = rf"(?i:{'|'.join(SPELLINGS.split())})(?:[_-](?:[A-Z]{{2}}|[A-Z][a-z]{{3}}))?"


def language_in(name: str) -> str | None:
    """The last that a name such as `train.de-en.de` or `deu_Latn/dev.txt` speaks of."""
    found = re.findall(rf"(?<![A-Za-z0-9]){LANGUAGE}(?![A-Za-z0-9])", name)
    return found[-1] if found else None


def names_two_languages(name: str) -> bool:
    """As `train.en-de.src` and `deu_eng.tsv` do."""
    found = re.findall(rf"(?<![A-Za-z0-9])({LANGUAGE})(?:[-_2]|[-_]to[-_])({LANGUAGE})(?![A-Za-z0-9])", name)
    return any(one != other for one, other in found)
