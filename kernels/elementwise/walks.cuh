// How threads share the elements: along rows, or in tiles. Each walk serves any function.
#pragma once

#include "elementwise/axes.cuh"
#include "elementwise/functions.cuh"
#include "elementwise/packed.cuh"
#include "scull/fault.cuh"
#include "support/tile.cuh"

namespace scull {

constexpr u32 kMapThreads = 256;

// What one thread takes on a walk along rows: this many vectors, or this many single elements.
constexpr u32 kVectorSteps = 2, kElementSteps = 4;

// A tile's side in elements, and in those of 8 bytes. Tiles move packs of `kTilePack`, or single
// elements.
constexpr u32 kTileSide = 64, kWideTileSide = 32, kTilePack = 4;

// An integer division comes after a launch that looks for a zero.
struct ZeroCheck {
  const u64* found;  // null, or the complement of the lowest position that holds one
  u32 keeps_output;
  FaultSink sink;

  SCULL_DEVICE bool forbids_writing() const {
    if (!found || *found == 0) return false;
    if (blockIdx.x + threadIdx.x == 0) {
      const FaultClaim claim(sink);
      if (claim.try_win()) claim.report(Fault::kDivisionByZero, ~*found, 0, 0);
    }
    return keeps_output;
  }
};

struct MapArgs {
  Axes axes;
  // An input that is null is the scalar. One may be the output itself.
  void* operands[kOperands];
  Choice choice;
  // On a walk in tiles: how many lie along each of the first two axes, and whether an operand is
  // read along the second.
  Divider tiles[2];
  bool is_turned[kOperands];
  ZeroCheck zeros;
};

// The input is in memory, and not repeated within a pack.
template <u32 kPack>
SCULL_DEVICE bool has_whole_packs(const MapArgs& args, u32 operand, u64 stride) {
  return args.operands[operand] && (kPack == 1 || stride != 0);
}

// The pack of an input that does not have whole ones.
template <typename In, u32 kPack>
SCULL_DEVICE Packed<In, kPack> repeated(const MapArgs& args, u32 operand, u64 offset) {
  const In* first = static_cast<const In*>(args.operands[operand]);
  const In element = kPack > 1 && first ? first[offset] : static_cast<In>(args.choice.scalar);
  return Packed<In, kPack>::of([=](u32) { return element; });
}

// The first axis counts packs. A thread loads all of its own before it computes.
template <typename Function, u32 kPack, u32 kSteps>
SCULL_DEVICE void walk_rows(const MapArgs& args) {
  using In = typename Function::In;
  using Out = typename Function::Out;
  if (Function::kInputs == 2 && args.zeros.forbids_writing()) return;
  const Axes& axes = args.axes;
  const auto item = item_at<kMapThreads, kSteps>;
  Packed<In, kPack> packs[2][kSteps] = {};
  u64 places[kSteps];
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    if (item(step) >= axes.count) break;
    const Offsets at = axes.locate(item(step));
    places[step] = at.of[0];
#pragma unroll
    for (u32 k = 1; k <= Function::kInputs; ++k) {
      if (has_whole_packs<kPack>(args, k, axes.axis[0].strides[k])) {
        packs[k - 1][step] =
            Packed<In, kPack>::load(static_cast<const In*>(args.operands[k]) + at.of[k]);
      } else {
        packs[k - 1][step] = repeated<In, kPack>(args, k, at.of[k]);
      }
    }
  }
  In inputs[2][kSteps * kPack];
  Out results[kSteps * kPack];
#pragma unroll
  for (u32 k = 0; k < kSteps * kPack; ++k) {
    inputs[0][k] = packs[0][k / kPack][k % kPack], inputs[1][k] = packs[1][k / kPack][k % kPack];
  }
  Function::apply(args.choice, inputs[0], inputs[1], results);
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    if (item(step) >= axes.count) break;
    const auto pack = Packed<Out, kPack>::of([&](u32 k) { return results[step * kPack + k]; });
    pack.store(static_cast<Out*>(args.operands[0]) + places[step]);
  }
}

// For a transposed input. The output is written along the first axis, and each input is read along
// whichever of the first two suits it, through shared memory. Both lengths are whole packs.
template <typename Function, u32 kPack>
SCULL_DEVICE void walk_tiles(const MapArgs& args) {
  using In = typename Function::In;
  using Out = typename Function::Out;
  constexpr u32 kSide = sizeof(In) == 8 ? kWideTileSide : kTileSide, kPitch = kSide + 1;
  constexpr u32 kAcross = kSide / kPack, kDown = kMapThreads / kAcross, kSteps = kSide / kDown;
  __shared__ In tiles[Function::kInputs][kSide * kPitch];
  if (Function::kInputs == 2 && args.zeros.forbids_writing()) return;

  const Axis &x = args.axes.axis[0], &y = args.axes.axis[1];
  const auto [band, x_tile] = args.tiles[0].divide_narrow(blockIdx.x);
  const auto [batch, y_tile] = args.tiles[1].divide_narrow(band);
  Offsets origin = args.axes.locate<2>(batch);
  origin.advance(x.strides, x_tile * kSide);
  origin.advance(y.strides, y_tile * kSide);
  const u32 width = min(u32(x.length.by) - x_tile * kSide, kSide);
  const u32 height = min(u32(y.length.by) - y_tile * kSide, kSide);
  const u32 across = threadIdx.x % kAcross * kPack, down = threadIdx.x / kAcross;

#pragma unroll
  for (u32 k = 1; k <= Function::kInputs; ++k) {
    const bool is_turned = args.is_turned[k];
    const u64 near = is_turned ? y.strides[k] : x.strides[k],
              far = is_turned ? x.strides[k] : y.strides[k];
    const u32 lines = across >= (is_turned ? height : width) ? 0 : is_turned ? width : height;
    const u64 first = origin.of[k] + across * near + down * far;
    In* own = tiles[k - 1] + down * kPitch + across;
    const auto put = [&](u32 step, const Packed<In, kPack>& pack) {
#pragma unroll
      for (u32 item = 0; item < kPack; ++item) own[step * kDown * kPitch + item] = pack[item];
    };
    if (!has_whole_packs<kPack>(args, k, near)) {
#pragma unroll 1
      for (u32 step = 0; down + step * kDown < lines; ++step) {
        put(step, repeated<In, kPack>(args, k, first + step * kDown * far));
      }
      continue;
    }
    Packed<In, kPack> packs[kSteps] = {};
    const In* next = static_cast<const In*>(args.operands[k]) + first;
#pragma unroll
    for (u32 step = 0; step < kSteps; ++step, next += kDown * far) {
      if (down + step * kDown < lines) packs[step] = Packed<In, kPack>::load(next);
    }
#pragma unroll
    for (u32 step = 0; step < kSteps; ++step) put(step, packs[step]);
  }
  __syncthreads();

  Out* out = static_cast<Out*>(args.operands[0]) + origin.of[0] + across * x.strides[0] +
             down * y.strides[0];
#pragma unroll 1
  for (u32 line = down; line < height && across < width;
       line += kDown, out += kDown * y.strides[0]) {
    In inputs[2][kPack] = {};
#pragma unroll
    for (u32 k = 1; k <= Function::kInputs; ++k) {
      const u32 near = args.is_turned[k] ? kPitch : 1, far = args.is_turned[k] ? 1 : kPitch;
#pragma unroll
      for (u32 item = 0; item < kPack; ++item) {
        inputs[k - 1][item] = tiles[k - 1][line * far + (across + item) * near];
      }
    }
    Out results[kPack];
    Function::apply(args.choice, inputs[0], inputs[1], results);
    Packed<Out, kPack>::of([&](u32 k) { return results[k]; }).store(out);
  }
}

// The elements of a pack whose wider side is one vector.
template <typename Function>
constexpr u32 kVectorPack = sizeof(typename Function::In) > sizeof(typename Function::Out)
                                ? kUnitsPerVector<typename Function::In>
                                : kUnitsPerVector<typename Function::Out>;

#define SCULL_MAP(name, ...)                                              \
  SCULL_KERNEL(name##_vectors, kMapThreads, MapArgs) {                    \
    walk_rows<__VA_ARGS__, kVectorPack<__VA_ARGS__>, kVectorSteps>(args); \
  }                                                                       \
  SCULL_KERNEL(name##_elements, kMapThreads, MapArgs) {                   \
    walk_rows<__VA_ARGS__, 1, kElementSteps>(args);                       \
  }                                                                       \
  SCULL_KERNEL(name##_packed_tiles, kMapThreads, MapArgs) {               \
    walk_tiles<__VA_ARGS__, kTilePack>(args);                             \
  }                                                                       \
  SCULL_KERNEL(name##_tiles, kMapThreads, MapArgs) {                      \
    walk_tiles<__VA_ARGS__, 1>(args);                                     \
  }

}  // namespace scull
