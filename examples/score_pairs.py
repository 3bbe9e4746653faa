"""A scorer for `map`, which conf/mined.yaml uses. It needs: pip install torch transformers"""


class Similarity:
    """The cosine of the two sides' mean token embeddings, as Sentence-Transformers models are trained for."""

    def __init__(self, model: str, max_tokens: int = 128, device: str = "cpu") -> None:
        # Imported here, so that only the executors need these libraries.
        from transformers import AutoModel, AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(model, model_max_length=max_tokens)
        self.model = AutoModel.from_pretrained(model).to(device).eval().requires_grad_(False)

    def __call__(self, sources: list[str], targets: list[str]) -> list[float]:
        return (self.embed(sources) * self.embed(targets)).sum(dim=1).tolist()

    def embed(self, texts: list[str]):
        batch = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(
            self.model.device
        )
        sums = (self.model(**batch).last_hidden_state * batch["attention_mask"].unsqueeze(-1)).sum(dim=1)
        return sums / sums.norm(dim=1, keepdim=True)
