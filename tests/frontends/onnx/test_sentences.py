"""A published sentence encoder against onnxruntime, on padded sentences that it was not calibrated on."""

import numpy as np
import pytest

import accel
from tests.support.models import runtime_outputs

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOKENS = 24

CALIBRATION = """\
The kettle boiled over while nobody was watching.
Trains to the coast leave every twenty minutes on weekdays.
Why does bread go stale faster in the fridge?
She tuned the violin, took a breath, and began to play.
Interest rates rose by a quarter of a point in March.
No.
The compiler reported three errors, all on the same line.
A heron stood motionless at the edge of the pond.
Please return your library books before Friday, or renew them online.
He scored twice in the second half, but the team still lost 3-2.
Volcanic ash can ground aircraft hundreds of miles away.
What a wonderful surprise!
The patient was given antibiotics and sent home after two days of observation in the ward.
Add the flour slowly and stir until the sauce thickens.
Our meeting has been moved to the small room upstairs.
The treaty was signed in 1648 after years of negotiation.
I can't find my glasses anywhere.
Prime numbers become rarer, yet they never run out.
The film was long, loud and not nearly as funny as its trailer.
Snow is expected above 800 metres tonight.
Good morning
The court ruled that the contract had never been valid.
Children learn languages by listening long before they speak.
How do I reset the password on my router?
""".splitlines()

UNSEEN = """\
A fox crossed the empty car park at dawn.
Is the museum open on public holidays?
Thanks!
Solar panels lose a little of their efficiency with every degree that they warm up.
My grandmother kept bees for forty years.
The invoice lists 17 items, but only 15 arrived.
Turn left at the lighthouse and follow the cliff path.
The orchestra cancelled its tour.
Nobody knows who painted the ceiling, or why it was later covered with plaster.
Too much salt
The database slows down whenever the nightly backup starts.
Voters queued for hours in the rain.
""".splitlines()


@pytest.fixture(scope="module")
def download():
    hub = pytest.importorskip("huggingface_hub")
    return lambda name: hub.hf_hub_download(REPOSITORY, name)


def encoded(download, sentences):
    tokenizer = pytest.importorskip("tokenizers").Tokenizer.from_file(download("tokenizer.json"))
    tokenizer.enable_padding(length=TOKENS)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    rows = [tokenizer.encode(sentence) for sentence in sentences]
    return {name: np.array([getattr(row, field) for row in rows]) for name, field in fields.items()}


def embeddings(outputs, mask):
    """The mean over each sentence's own tokens, at unit length."""
    totals = (outputs["last_hidden_state"] * mask[..., None]).sum(1)
    return totals / np.linalg.norm(totals, axis=1, keepdims=True)


@pytest.mark.full
@pytest.mark.parametrize(("bits", "least"), [(16, 0.999), (8, 0.98)])
def test_minilm(download, devices, bits, least):
    path, unseen = download("onnx/model.onnx"), encoded(download, UNSEEN)
    mask = unseen["attention_mask"]
    assert not mask[:, -1].any()
    target = accel.import_onnx(path, encoded(download, CALIBRATION), bits=bits)
    found = accel.run_target(target.on(unseen), devices("cpu")).outputs
    cosines = (embeddings(found, mask) * embeddings(runtime_outputs(path, unseen), mask)).sum(1)
    print(f"{bits} bits: cosines from {cosines.min():.6f}, mean {cosines.mean():.6f}")
    assert cosines.min() >= least

    first = target.on({name: values[:1] for name, values in unseen.items()})
    for backend in ("numpy", "rtl") if bits == 8 else ("numpy",):
        result = accel.run_target(first, devices(backend, "de2i150")).outputs
        assert np.array_equal(result["last_hidden_state"], found["last_hidden_state"][:1])
