predict.nms: 0.5
