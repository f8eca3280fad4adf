device: cpu
models:
  - {name: histogram, handler: build/libhistogram.so, lane: fast, options: {bins: 16}}
