// Reports an error to the host without trapping, which would kill the context.
// The layouts mirror crates/memory/src/fault/record.rs.
#pragma once

#include "platform.cuh"

namespace scull {

// From Queue::fault_sink.
struct FaultSink {
  u64 target;
  u64 ticket;
  u64 op;
  u32 op_len;
  u32 is_indirect;
};

enum class Fault : u32 { kBadIndex = 0, kOverflow = 1 };

// A stream keeps only its first error. One thread wins the right to report, and must then do so.
class FaultClaim {
 public:
  SCULL_DEVICE explicit FaultClaim(const FaultSink& sink) : sink_(sink) {
    const u64* cell = reinterpret_cast<const u64*>(sink.target);
    record_ = reinterpret_cast<Record*>(sink.is_indirect ? cell[0] : sink.target);
    ticket_ = sink.is_indirect ? cell[1] : sink.ticket;
  }

  // The record is in host memory, where a read costs far less than an atomic.
  SCULL_DEVICE bool try_win() const {
    return *const_cast<volatile u32*>(&record_->state) == kFree &&
           atomicCAS(&record_->state, kFree, kClaimed) == kFree;
  }

  SCULL_DEVICE void report(Fault kind, u64 position, i64 value, u64 bound) const {
    volatile Record* record = record_;
    record->ticket = ticket_;
    record->op = sink_.op;
    record->op_len = sink_.op_len;
    record->kind = static_cast<u32>(kind);
    record->position = position;
    record->value = value;
    record->bound = bound;
    __threadfence_system();
    record->state = kPublished;
  }

 private:
  static constexpr u32 kFree = 0, kClaimed = 1, kPublished = 2;

  struct Record {
    u32 state;
    u64 ticket;
    u64 op;
    u32 op_len;
    u32 kind;
    u64 position;
    i64 value;
    u64 bound;
  };

  const FaultSink& sink_;
  Record* record_;
  u64 ticket_;
};

}  // namespace scull
