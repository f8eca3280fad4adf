"""Runs Hugging Face's `generate` for ever, and prints its tokens. It knows nothing of Laneway.

The model is a Llama of a billion seeded weights. It adds 32 tokens to each of 8 prompts of 1,024.
"""

import torch
import transformers
from torch import Tensor


class Printer:
    """What `generate` takes as a streamer."""

    def put(self, tokens: Tensor) -> None:
        if tokens.dim() == 1:  # The prompts come first, as a matrix.
            print(*tokens.tolist(), flush=True)

    def end(self) -> None:
        pass


def main() -> None:
    torch.manual_seed(0)
    # cuDNN's attention makes a new plan for each length, which takes longer than the step.
    torch.backends.cuda.enable_cudnn_sdp(False)
    config = transformers.LlamaConfig(
        num_hidden_layers=16, hidden_size=2048, intermediate_size=8192, num_key_value_heads=8
    )
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        prompts = torch.randint(3, config.vocab_size, (8, 1024))
    settings = transformers.GenerationConfig(min_new_tokens=32, max_new_tokens=32, pad_token_id=0)
    while True:
        model.generate(
            prompts, settings, attention_mask=torch.ones_like(prompts), streamer=Printer()
        )


if __name__ == "__main__":
    main()
