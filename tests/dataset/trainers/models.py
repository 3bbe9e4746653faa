"""Tiny models, and trainers with the default of every setting that bears on the data."""

import tokenizers
import torch
import transformers

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}


def llama():
    torch.manual_seed(0)
    # Large weights, so that what a token attends to shows in the loss.
    config = transformers.LlamaConfig(vocab_size=100, initializer_range=0.5, **SIZES)
    return transformers.LlamaForCausalLM(config)


def t5():
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4}
    config = transformers.T5Config(vocab_size=100, decoder_start_token_id=0, dropout_rate=0, **sizes)
    return transformers.T5ForConditionalGeneration(config)


def trainer(name, model, rows, collator, folder, **settings):
    settings = {"output_dir": str(folder), "use_cpu": True, "save_strategy": "no", **settings}
    settings |= {"disable_tqdm": True, "logging_steps": 1, "bf16": False}
    common = {"train_dataset": rows, "data_collator": collator}
    if name in ("Trainer", "Seq2SeqTrainer"):
        arguments = getattr(transformers, name.replace("Trainer", "TrainingArguments"))(**settings)
        return getattr(transformers, name)(model, arguments, **common)
    import trl

    # TRL would otherwise look for these two where the model came from.
    words = tokenizers.models.WordLevel({"<pad>": 0, "</s>": 1, "<unk>": 2}, "<unk>")
    common["processing_class"] = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="<pad>", eos_token="</s>"
    )
    if name == "DPOTrainer":
        common["ref_model"] = llama()
    return getattr(trl, name)(
        model, args=getattr(trl, name.replace("Trainer", "Config"))(**settings), **common
    )
