// For linting only: nvcc's intrinsics that Clang 19 does not declare.
#pragma once
#pragma clang system_header

template <typename T>
__device__ T __ldcs(const T* address);
template <typename T>
__device__ T __ldcg(const T* address);
template <typename T>
__device__ void __stcs(T* address, T value);
