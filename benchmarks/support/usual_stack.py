"""The protocol as it is usually run: transformers' Trainer, PEFT and lm-evaluation-harness.

This is the baseline of the speed benchmark, and the oracle of the tests.
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from consortium.spec.grading import Output, Scoring
from consortium.spec.items import Item, Question
from consortium.spec.protocol import Protocol

BATCH_SIZE = 8


class UsualStack:
    def __init__(
        self,
        folder: Path,
        protocol: Protocol,
        device: str = "cpu",
        *,
        batch_size: int = BATCH_SIZE,
        padding_free: bool = False,
    ) -> None:
        """`batch_size` is the harness's. That of training belongs to the protocol."""
        from lm_eval.models.huggingface import HFLM
        from transformers import (
            AutoConfig,
            AutoModelForCausalLM,
            AutoModelForSeq2SeqLM,
            AutoTokenizer,
        )

        self.protocol, self.padding_free = protocol, padding_free
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.reads_apart = AutoConfig.from_pretrained(folder).is_encoder_decoder
        kind = AutoModelForSeq2SeqLM if self.reads_apart else AutoModelForCausalLM
        self.model = kind.from_pretrained(folder, dtype=protocol.precision).to(device)
        # GPT-2's class names no loss, so Trainer would divide by a count of tokens that includes
        # each example's first, which is never predicted.
        self.model.loss_type = "ForCausalLM"
        # The harness ties the output layer to the embedding, which Flan-T5's checkpoint does not.
        self.model.tie_weights = lambda *_, **__: None
        self.harness = HFLM(self.model, tokenizer=self.tokenizer, batch_size=batch_size)

    def test(self, questions: Sequence[Question], scoring: Scoring) -> list[Output]:
        from lm_eval.api.instance import Instance

        self.model.eval()
        if scoring.metric == "exact_match":
            settings = {"until": list(scoring.stop), "max_gen_toks": self.protocol.max_new_tokens}
            asked = [Instance("generate_until", {}, (q.prompt, settings), 0) for q in questions]
            return [Output(text=text) for text in self.harness.generate_until(asked, True)]
        pairs = [pair for question in questions for pair in question.candidates()]
        asked = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        values = (value for value, _ in self.harness.loglikelihood(asked, True))
        return [
            Output(loglikelihoods=tuple(next(values) for _ in question.candidates()))
            for question in questions
        ]

    def add_adapter(self, seed: int) -> Any:
        from peft import LoraConfig, get_peft_model

        from workers.protocol.weights import targets

        lora = self.protocol.adapter
        has_default = self.model.config.model_type in targets.PEFT_DEFAULTS
        config = LoraConfig(
            task_type="SEQ_2_SEQ_LM" if self.reads_apart else "CAUSAL_LM",
            r=lora.rank,
            lora_alpha=lora.alpha,
            lora_dropout=lora.dropout,
            target_modules=None if has_default else targets.complete(self.model),
        )
        torch.manual_seed(seed)
        self.adapted = get_peft_model(self.model, config)
        return self.adapted

    def train(
        self, steps: Sequence[Sequence[Item]], after_step: Callable[[int], None] = lambda _: None
    ) -> list[float]:
        """Take these steps, each as one batch. Gives their losses."""
        from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

        class AfterStep(TrainerCallback):
            def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
                after_step(state.global_step)

        class InOrder(Trainer):
            def get_train_dataloader(self) -> Any:
                return torch.utils.data.DataLoader(self.train_dataset, batch_size=None)

        optimiser = self.protocol.optimiser
        with tempfile.TemporaryDirectory() as scratch:
            arguments = TrainingArguments(
                scratch,
                num_train_epochs=1,
                learning_rate=optimiser.learning_rate,
                lr_scheduler_type="linear",
                warmup_steps=optimiser.warmup_steps,
                weight_decay=optimiser.weight_decay,
                max_grad_norm=optimiser.max_gradient_norm,
                logging_steps=1,
                save_strategy="no",
                disable_tqdm=True,
                use_cpu=self.model.device.type == "cpu",
            )
            batches = [self._collated(items) for items in steps]
            trainer = InOrder(
                self.adapted, arguments, train_dataset=batches, callbacks=[AfterStep()]
            )
            trainer.remove_callback(PrinterCallback)
            trainer.train()
        return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]

    def _collated(self, items: Sequence[Item]) -> dict[str, Any]:
        from transformers import DataCollatorWithFlattening

        if self.reads_apart:
            prompts, answers = map(list, zip(*(item.example() for item in items), strict=True))
            batch = self.tokenizer(prompts, text_target=answers, padding=True, return_tensors="pt")
            batch["labels"][batch["labels"] == self.tokenizer.pad_token_id] = -100
            return dict(batch)
        eos = self.tokenizer.eos_token_id
        rows = [torch.tensor([*self.tokenizer.encode("".join(i.example())), eos]) for i in items]
        if self.padding_free:
            # With a cache, transformers would let each text see those before it.
            flat = DataCollatorWithFlattening()([{"input_ids": row.tolist()} for row in rows])
            return {**flat, "use_cache": False}
        labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
        return {
            "input_ids": labels.where(labels >= 0, eos),
            "attention_mask": (labels >= 0).long(),
            "labels": labels,
        }
