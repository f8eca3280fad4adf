// Exits 0 if the installed library runs a call through to its answer.
#include <laneway/client.h>
#include <laneway/handler.h>

#include <iostream>

#if defined(GOOGLE_PROTOBUF_VERSION) || defined(GRPCPP_GRPCPP_H) || defined(ABSL_NAMESPACE_BEGIN)
#error "a public header includes a private dependency"
#endif

int main() {
  laneway::client::Client client("127.0.0.1:0");
  laneway::client::Request request;
  request.model = "score";
  // Too few values for its shape, so the call is answered without a server.
  request.inputs = {laneway::client::Tensor::Of<float>("x", {1, 512}, {1, 2})};
  const auto reply = client.InferAsync(request).reply.get();
  if (reply.ok()) return 1;
  std::cout << reply.error().ToString() << '\n';
  return reply.error().code == laneway::client::StatusCode::kInvalidArgument ? 0 : 1;
}
