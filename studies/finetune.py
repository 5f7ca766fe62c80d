"""`eqsmith finetune`: LoRA on distilled examples, with the loss on the replies only."""

import json
import tempfile
from pathlib import Path
from typing import Any

from eqsmith.agent.settings import check_count, check_positive
from eqsmith.equations.errors import EqsmithError
from eqsmith.saving.storage import writing

BATCH = 4


def read_examples(path: Path) -> list[dict[str, Any]]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise EqsmithError(f"Cannot read {path}: {error}") from None
    examples = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                *prompt, reply = json.loads(line)["messages"]
                texts = all(isinstance(m["content"], str) and m["role"] for m in (*prompt, reply))
                if not prompt or not texts or reply["role"] != "assistant":
                    raise ValueError
                examples.append({"prompt": prompt, "completion": [reply]})
        except (ValueError, KeyError, TypeError):
            raise EqsmithError(
                f'Line {number} of {path} is not {{"messages": [...]}} ending in a reply.'
            ) from None
    if not examples:
        raise EqsmithError(f"{path} holds no examples.")
    return examples


def finetune(
    examples: str,
    out: str,
    base: str,
    epochs: float = 1.0,
    learning_rate: float = 1e-3,
    seed: int = 0,
) -> str:
    """The adapter is merged in, so `out` is an ordinary model folder, for vLLM or `local:`."""
    check_positive("epochs", epochs)
    check_positive("learning_rate", learning_rate)
    check_count("seed", seed, least=0)
    folder, rows = Path(out).expanduser(), read_examples(Path(examples).expanduser())
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise EqsmithError(f"{folder} is not empty. Choose a new folder.")
    try:
        import torch
        from datasets import Dataset
        from peft import LoraConfig
        from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed
        from trl import SFTConfig, SFTTrainer
    except ImportError as error:
        raise EqsmithError(f"Fine-tuning needs eqsmith's [train] extra: {error}.") from None
    with writing(folder):  # found out now, not after the training
        folder.mkdir(parents=True, exist_ok=True)
    set_seed(seed)
    gpu = torch.cuda.is_available()
    half = gpu and torch.cuda.is_bf16_supported()
    try:
        tokenizer = AutoTokenizer.from_pretrained(base)
        model = AutoModelForCausalLM.from_pretrained(
            base, dtype=torch.bfloat16 if half else torch.float32
        )
    except (OSError, ValueError) as error:
        raise EqsmithError(f"Cannot load {base}: {str(error).splitlines()[0]}") from None
    if not tokenizer.chat_template:
        raise EqsmithError(f"{base} has no chat template. Name an instruction-tuned model.")
    with tempfile.TemporaryDirectory() as scratch:
        config = SFTConfig(
            scratch,
            completion_only_loss=True,
            max_length=None,
            num_train_epochs=epochs,
            learning_rate=learning_rate,
            warmup_steps=3,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=BATCH,
            activation_checkpointing=gpu,
            bf16=half,
            use_cpu=not gpu,
            save_strategy="no",
            report_to="none",
            logging_steps=10,
            seed=seed,
        )
        adapter = LoraConfig(
            r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        trainer = SFTTrainer(
            model,
            config,
            train_dataset=Dataset.from_list(rows),
            processing_class=tokenizer,
            peft_config=adapter,
        )
        loss = trainer.train().training_loss
    trainer.model.merge_and_unload().to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"Trained on {len(rows)} examples, mean loss {loss:.3f}. Use --model local:{folder}"
