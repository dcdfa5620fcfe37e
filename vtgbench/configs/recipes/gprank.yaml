extends: emb.yaml
text: roberta
train.epochs: 20
