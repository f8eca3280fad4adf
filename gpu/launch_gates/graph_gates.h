// Gives gates to the graphs that a program makes itself. They are in the program's graph only
// during the call that reads it, so the program never sees them, and its nodes keep their handles.
#pragma once

#include <cuda.h>

namespace laneway::gates {

void BeforeInstantiate(CUcontext context, CUgraph graph);
// `made` is null if the call failed.
void AfterInstantiate(CUgraphExec made);

// An update succeeds only if `graph` has its gates where `executable` has them. `child` is the
// node whose graph it replaces, or null if it replaces the whole.
void BeforeUpdate(CUgraphExec executable, CUgraphNode child, CUgraph graph);
void AfterUpdate();

// Adds the gates within `executable` to the process's count.
void CountGatesOf(CUgraphExec executable);
void ForgetGraph(CUgraphExec executable);

}  // namespace laneway::gates
