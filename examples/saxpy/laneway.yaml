models:
  - {name: saxpy, handler: build/libsaxpy.so, lane: bulk, max_batch: 64, options: {a: 2.5}}
  - {name: score}    # A built-in cheap model, in the fast lane.
