// For linting only. Clang 19's CUDA prelude includes this header, which CUDA 13 no longer has.
#pragma once
