"""Fine-tunes distilgpt2 for a few steps with the fused linear loss, beside a copy that uses PyTorch's own.

Needs `pip install transformers`, which downloads the model.
"""

import codecs
import contextlib
import copy
import io

import torch
import torch.nn.functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer

from tilewright.ops import linear_cross_entropy

MODEL = "distilbert/distilgpt2"
STEPS = 6


def pytorch_loss(hidden, projection, targets):
    return F.cross_entropy(F.linear(hidden, projection).flatten(0, 1), targets.flatten())


def train(model, tokens, loss_function):
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    for _ in range(STEPS):
        hidden = model.transformer(tokens[:, :-1]).last_hidden_state
        loss = loss_function(hidden, model.lm_head.weight, tokens[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def main():
    with contextlib.redirect_stdout(io.StringIO()):
        import this  # the Zen of Python, as a text that every installation has

    device = "cuda" if torch.cuda.is_available() else "cpu"
    text = codecs.decode(this.s, "rot13")
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids[0, :130].view(2, 65).to(device)
    model = AutoModelForCausalLM.from_pretrained(MODEL).to(device).eval()  # without dropout, the two runs can agree

    print("step  tilewright  PyTorch")
    curves = zip(train(copy.deepcopy(model), tokens, linear_cross_entropy), train(model, tokens, pytorch_loss))
    for step, (ours, theirs) in enumerate(curves):
        print(f"{step:4}  {ours:10.4f}  {theirs:7.4f}")
        assert abs(ours - theirs) < 0.01 * theirs, "the loss curves have parted"


if __name__ == "__main__":
    main()
