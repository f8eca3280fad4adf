"""Streams the answer to a prompt, one part for each token. Its tensors suit OpenAI's chat API."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

COUNT = ("INT32", [1])
TEXT = ("BYTES", [1])


class Model:
    inputs = {"prompt": TEXT, "history": ("BYTES", [-1, 2])}
    outputs = {
        "text": TEXT,
        "finish_reason": TEXT,
        "prompt_tokens": COUNT,
        "completion_tokens": COUNT,
    }

    def __init__(self, options: dict[str, str]) -> None:
        name, self.device = "HuggingFaceTB/SmolLM2-135M-Instruct", options["device"]
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(self.device)
        list(self([b"Warm up."], {"max_tokens": 2}))

    def __call__(
        self,
        prompt: Sequence[bytes],
        parameters: dict[str, Any],
        history: Sequence[Sequence[bytes]] = (),
    ) -> Iterator[Any]:
        if unknown := parameters.keys() - {"max_tokens", "temperature"}:
            raise ValueError(f"this model does not support {', '.join(sorted(unknown))}")
        turns = [*history, (b"user", prompt[0])]
        chat = [{"role": role.decode(), "content": content.decode()} for role, content in turns]
        unread = self.tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        prompt_tokens = len(unread)
        room = self.model.config.max_position_embeddings - prompt_tokens
        limit = parameters.get("max_tokens", 256)
        if type(limit) is not int or not 0 < limit <= room:
            raise ValueError(f"max_tokens is {limit!r}; the prompt leaves room for {max(room, 0)}")
        temperature = parameters.get("temperature", 0)
        if type(temperature) not in (int, float) or not 0 <= temperature <= 2:
            raise ValueError(f"temperature is {temperature!r}, and not from 0 to 2")
        # Generations take turns at each yield, so all their state is in local variables.
        cache, tokens, sent, done = None, [], 0, False
        while not done:
            with torch.inference_mode():
                ids = torch.tensor([unread], device=self.device)
                step = self.model(ids, cache=cache, logits_to_keep=1)
                scores = step.logits
                if temperature:  # The largest score plus Gumbel noise is a draw from the softmax.
                    scores = scores - temperature * torch.empty_like(scores).exponential_().log()
            cache, unread = step.cache, [int(scores.argmax())]
            tokens += unread
            stopped = tokens[-1] == self.tokenizer.eos_token_id
            done = stopped or len(tokens) == limit
            text = self.tokenizer.decode(tokens, skip_special_tokens=True)
            # A character that the next token will complete decodes as U+FFFD, so it waits.
            ready = text if done else text.rstrip("\ufffd")
            part = {"text": ready[sent:]}
            if done:
                part["finish_reason"] = "stop" if stopped else "length"
                part |= {"prompt_tokens": prompt_tokens, "completion_tokens": len(tokens)}
            yield part
            sent = len(ready)
