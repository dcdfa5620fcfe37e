extends: emb
text: roberta
train.epochs: 20

datasets:
  activitynet: &long-sentences
    text: {name: roberta, layers: 4, lr: 1e-5}
  tacos: *long-sentences
