"""Python models for the HTTP port's routes of text."""

from python_models import config_of, python_model

# It yields each word of its prompt, and obeys those that are commands.
CHAT = """
import json
class Model:
    inputs = {"prompt": ("BYTES", [1]), "history": ("BYTES", [-1, 2]), "stop": ("BYTES", [-1])}
    outputs = {"text": ("BYTES", [1]), "finish_reason": ("BYTES", [1]),
               "prompt_tokens": ("INT32", [1]), "completion_tokens": ("INT32", [1])}
    def __call__(self, prompt, parameters, history=(), stop=()):
        if unknown := parameters.keys() - {"max_tokens", "temperature"}:
            raise ValueError(f"{min(unknown)} is not supported")
        words = prompt[0].split()
        try:
            for word in words[:parameters.get("max_tokens")]:
                if word.startswith(b"wait:"):
                    wait(word[5:].decode())
                elif word.startswith(b"hex:"):
                    yield {"text": bytes.fromhex(word[4:].decode())}
                elif word == b"raise":
                    raise RuntimeError("no more")
                elif word == b"tell":
                    told = [[[each.decode() for each in message] for message in history],
                            parameters, [each.decode() for each in stop]]
                    yield {"text": json.dumps(told)}
                elif word == b"long":
                    yield {"text": b"." * 100_000}
                elif word in (b"forever", b"flood"):
                    for i in range(10**9):
                        (FOLDER / "made").write_text(str(i))
                        yield {"text": b"." * (2**18 if word == b"flood" else 1)}
                else:
                    yield {"text": word}
        finally:
            with (FOLDER / "closed").open("ab") as closed:
                closed.write(prompt[0] + b";")
        count = len(words[:parameters.get("max_tokens")])
        yield {"finish_reason": "length" if count < len(words) else "stop",
               "prompt_tokens": len(words), "completion_tokens": count}
"""

# It neither streams, counts its tokens, nor takes a history or parameters.
PLAIN_CHAT = """
class Model:
    inputs = {"prompt": ("BYTES", [1])}
    outputs = {"text": ("BYTES", [1])}
    def __call__(self, prompt):
        return {"text": prompt[0].upper()}
"""

EMBED = """
class Model:
    inputs = {"text": ("BYTES", [-1])}
    outputs = {"embedding": ("FP32", [-1, 2]), "prompt_tokens": ("INT32", [-1])}
    rows_independent = True
    def __call__(self, text):
        return {"embedding": [[len(each), np.nan if each == b"nan" else 0.1] for each in text],
                "prompt_tokens": [len(each.split()) for each in text]}
"""

WORDS = """
class Model:
    inputs = {"text_input": ("BYTES", [1]), "repeat": ("INT32", [1])}
    outputs = {"text_output": ("BYTES", [1]), "sizes": ("INT64", [-1])}
    def __call__(self, text_input, parameters, repeat=(1,)):
        for word in text_input[0].split():
            if word == b"raise":
                raise ValueError("no more")
            word = bytes.fromhex(word.decode()) if parameters.get("hex") else word
            yield {"text_output": word * int(repeat[0]), "sizes": [len(word), repeat[0]]}
"""

SOURCES = {"chat": CHAT, "plain": PLAIN_CHAT, "embed": EMBED, "words": WORDS}


def text_config(folder, *names, **keys):
    return config_of(*(python_model(folder, SOURCES[name], name) for name in names), **keys)


def chat_of(text, model="chat", **fields):
    return {"model": model, "messages": [{"role": "user", "content": text}], **fields}
