data: shapes
backbone: [pixels, protege]
backbone.corpus: narration
head: [emb, gprank]
