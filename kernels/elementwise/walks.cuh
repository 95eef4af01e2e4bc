// How threads share the elements: along rows, or in tiles. Each walk serves any function.
#pragma once

#include "elementwise/axes.cuh"
#include "elementwise/functions.cuh"
#include "scull/fault.cuh"
#include "support/tile.cuh"

namespace scull {

constexpr u32 kMapThreads = 256;

// What one thread takes on a walk along rows: this many vectors, or this many single elements.
constexpr u32 kVectorSteps = 2, kElementSteps = 8;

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
  // On a walk in tiles: how many lie along each of the first two axes.
  Divider tiles[2];
  ZeroCheck zeros;
};

// A pack's bits as whole words. The compiler would unpack narrow elements at once, and wait for
// them.
template <typename In, u32 kPack>
using Loaded = std::conditional_t<(sizeof(In) * kPack > sizeof(u32)),
                                  Pack<u32, (sizeof(In) * kPack + 3) / 4>, Bits<Pack<In, kPack>>>;

template <typename In, u32 kPack>
SCULL_DEVICE In unpack(const Loaded<In, kPack>& bits, u32 item) {
  return cuda::std::bit_cast<Pack<In, kPack>>(bits).item[item];
}

// A pack is contiguous and aligned, unless its stride is 0.
template <typename In, u32 kPack>
SCULL_DEVICE Loaded<In, kPack> load_pack(const MapArgs& args, u32 operand, u64 offset, u64 stride) {
  const In* first = static_cast<const In*>(args.operands[operand]);
  if (first && (kPack == 1 || stride != 0)) {
    return *reinterpret_cast<const Loaded<In, kPack>*>(first + offset);
  }
  const In repeated = first ? first[offset] : static_cast<In>(args.choice.scalar);
  Pack<In, kPack> pack;
  for (In& item : pack.item) item = repeated;
  return cuda::std::bit_cast<Loaded<In, kPack>>(pack);
}

// The first axis counts packs. A thread loads all of its own before it computes.
template <typename Function, u32 kPack, u32 kSteps>
SCULL_DEVICE void walk_rows(const MapArgs& args) {
  using In = typename Function::In;
  using Out = typename Function::Out;
  if (Function::kInputs == 2 && args.zeros.forbids_writing()) return;
  const Axes& axes = args.axes;
  const auto item = item_at<kMapThreads, kSteps>;
  Loaded<In, kPack> packs[2][kSteps] = {};
  u64 places[kSteps];
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    if (item(step) >= axes.count) break;
    const Offsets at = axes.locate(item(step));
    places[step] = at.of[0];
#pragma unroll
    for (u32 k = 1; k <= Function::kInputs; ++k) {
      packs[k - 1][step] = load_pack<In, kPack>(args, k, at.of[k], axes.axis[0].strides[k]);
    }
  }
  In inputs[2][kSteps * kPack];
  Out results[kSteps * kPack];
#pragma unroll
  for (u32 k = 0; k < kSteps * kPack; ++k) {
    inputs[0][k] = unpack<In, kPack>(packs[0][k / kPack], k % kPack);
    inputs[1][k] = unpack<In, kPack>(packs[1][k / kPack], k % kPack);
  }
  Function::apply(args.choice, inputs[0], inputs[1], results);
#pragma unroll
  for (u32 step = 0; step < kSteps; ++step) {
    if (item(step) >= axes.count) break;
    Pack<Out, kPack> pack;
#pragma unroll
    for (u32 k = 0; k < kPack; ++k) pack.item[k] = results[step * kPack + k];
    *reinterpret_cast<Pack<Out, kPack>*>(static_cast<Out*>(args.operands[0]) + places[step]) = pack;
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
  Offsets origin = args.axes.locate(batch, 2);
  origin.advance(x, u64{x_tile} * kSide);
  origin.advance(y, u64{y_tile} * kSide);
  const u32 width = min(x.length.by - u64{x_tile} * kSide, u64{kSide});
  const u32 height = min(y.length.by - u64{y_tile} * kSide, u64{kSide});
  const u32 across = threadIdx.x % kAcross * kPack, down = threadIdx.x / kAcross;
  const auto is_turned = [&](u32 k) { return y.strides[k] != 0 && y.strides[k] < x.strides[k]; };

#pragma unroll
  for (u32 k = 1; k <= Function::kInputs; ++k) {
    const u64 near = (is_turned(k) ? y : x).strides[k], far = (is_turned(k) ? x : y).strides[k];
    const u32 lines = across >= (is_turned(k) ? height : width) ? 0 : is_turned(k) ? width : height;
    Loaded<In, kPack> packs[kSteps] = {};
#pragma unroll
    for (u32 step = 0; step < kSteps; ++step) {
      const u32 line = down + step * kDown;
      const u64 offset = origin.of[k] + across * near + line * far;
      if (line < lines) packs[step] = load_pack<In, kPack>(args, k, offset, near);
    }
#pragma unroll
    for (u32 item = 0; item < kSteps * kPack; ++item) {
      const u32 step = item / kPack, column = across + item % kPack;
      tiles[k - 1][(down + step * kDown) * kPitch + column] =
          unpack<In, kPack>(packs[step], item % kPack);
    }
  }
  __syncthreads();

  Out* out = static_cast<Out*>(args.operands[0]) + origin.of[0] + across * x.strides[0];
#pragma unroll 1
  for (u32 line = down; line < height && across < width; line += kDown) {
    In inputs[2][kPack] = {};
#pragma unroll
    for (u32 k = 1; k <= Function::kInputs; ++k) {
      const u32 near = is_turned(k) ? kPitch : 1, far = is_turned(k) ? 1 : kPitch;
#pragma unroll
      for (u32 item = 0; item < kPack; ++item) {
        inputs[k - 1][item] = tiles[k - 1][line * far + (across + item) * near];
      }
    }
    Pack<Out, kPack> pack;
    Function::apply(args.choice, inputs[0], inputs[1], pack.item);
    *reinterpret_cast<Pack<Out, kPack>*>(out + line * y.strides[0]) = pack;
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
