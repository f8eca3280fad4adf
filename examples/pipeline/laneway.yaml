http: 127.0.0.1:8000
models:
  - name: embed
    steps: [tokenizer, minilm, pooling]
  - {name: tokenizer, file: tokenizer.py}
  - name: minilm
    file: onnx/model.onnx
    max_batch: 8
    options: {rows_independent: true, lengths: [16, 32, 64, 128, 256]}
  - {name: pooling, file: pooling.py}
