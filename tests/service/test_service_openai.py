import numpy as np
import pytest
from http_calls import address_of
from service_requests import bytes_request, output
from test_service_chat import GIRAFFES, SKY, unstreamed  # noqa: F401

pytestmark = pytest.mark.example
openai = pytest.importorskip("openai")


@pytest.fixture(scope="module")
def client(server):
    direct = openai.DefaultHttpxClient(trust_env=False)
    url = f"http://{address_of(server)}/v1"
    with openai.OpenAI(base_url=url, api_key="none", max_retries=0, http_client=direct) as made:
        yield made


def chat(client, text, *earlier, **fields):
    messages = [*earlier, {"role": "user", "content": text}]
    return client.chat.completions.create(model="chat", messages=messages, **fields)


def test_the_embeddings_are_those_of_grpc(server, client):
    assert [each.id for each in client.models.list()] == ["chat", "embed"]
    texts = ["A cat sleeps on the sofa.", "Rain fell."]
    found = [each.embedding for each in client.embeddings.create(model="embed", input=texts).data]
    expected = output(server.client.infer(bytes_request("embed", text=texts)), "embedding")
    assert np.allclose(found, expected, atol=1e-6)


def test_the_answer_is_the_librarys_own_whether_streamed_or_not(client, unstreamed):  # noqa: F811
    reply = chat(client, SKY, max_tokens=8)
    assert reply.choices[0].message.content == unstreamed(SKY, 8)
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 8)
    chunks = chat(client, GIRAFFES, max_tokens=6, stream=True)
    assert "".join(each.choices[0].delta.content or "" for each in chunks) == unstreamed(
        GIRAFFES, 6
    )


def test_the_model_reads_the_earlier_messages(client):
    told = {"role": "system", "content": "The user's name is Zelda."}
    [choice] = chat(client, "What is my name?", told, max_tokens=60).choices
    assert "Zelda" in choice.message.content


def test_a_temperature_varies_the_answer_and_other_fields_are_refused(client):
    replies = [chat(client, SKY, max_tokens=6, temperature=2) for _ in range(3)]
    assert len({each.choices[0].message.content for each in replies}) > 1
    with pytest.raises(openai.BadRequestError, match="does not support top_p"):
        chat(client, SKY, top_p=0.5)
