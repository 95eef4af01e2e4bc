// Copies between strided tensors, by the size of a word.

#include "elementwise/walks.cuh"

namespace scull {

SCULL_MAP(words_1, Move<u8>)
SCULL_MAP(words_2, Move<u16>)
SCULL_MAP(words_4, Move<u32>)
SCULL_MAP(words_8, Move<u64>)

}  // namespace scull
