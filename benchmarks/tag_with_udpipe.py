"""UDPipe 1's tagger and tokeniser.

`train TRAIN.conllu MODEL`, `tag MODEL TEXT OUT.conllu`, `train-tokeniser TRAIN.conllu MODEL EPOCHS`, or
`tokenise MODEL TEXT OUT.txt`.
"""

import sys
from pathlib import Path

from ufal import udpipe

OPTIONS = "models=1"  # one model for XPOS, features and lemmas, as in treekit


def train(treebank, model, tokeniser="none", tagger=OPTIONS):
    reader, sentences = udpipe.InputFormat.newConlluInputFormat(), udpipe.Sentences()
    reader.setText(Path(treebank).read_text())
    while reader.nextSentence(sentence := udpipe.Sentence()):
        sentences.append(sentence)
    trained = udpipe.Trainer.train(
        "morphodita_parsito", sentences, udpipe.Sentences(), tokeniser, tagger, "none"
    )
    Path(model).write_bytes(trained)


def tag(model, text, out, steps=("horizontal", udpipe.Pipeline.DEFAULT, udpipe.Pipeline.NONE, "conllu")):
    loaded = udpipe.Model.load(model)
    pipeline = udpipe.Pipeline(loaded, *steps)
    Path(out).write_text(pipeline.process(Path(text).read_text()))


def train_tokeniser(treebank, model, epochs):
    train(treebank, model, f"epochs={epochs}", "none")


def tokenise(model, text, out):
    tag(model, text, out, ("tokenize", udpipe.Pipeline.NONE, udpipe.Pipeline.NONE, "horizontal"))


if __name__ == "__main__":
    jobs = {"train": train, "tag": tag, "train-tokeniser": train_tokeniser, "tokenise": tokenise}
    jobs[sys.argv[1]](*sys.argv[2:])
