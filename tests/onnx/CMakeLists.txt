# The parts of the onnx handler that need no ONNX Runtime. scripts/onnx.sh runs the other tests.
laneway_test(onnx_test SOURCES contained_test.cc graph_test.cc LIBRARIES laneway_onnx_graph)
